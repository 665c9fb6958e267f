# Every script is part of the module, so none can be forgotten.
file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py)

slicerMacroBuildScriptedModule(
  NAME EchoMultiViewRegistration
  SCRIPTS ${scripts}
  WITH_GENERIC_TESTS
  )
