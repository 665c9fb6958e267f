cmake_minimum_required(VERSION 3.20.6...3.28.0 FATAL_ERROR)

project(EchoMultiViewRegistration)

# The Extensions Index reads these lines as text, so each address must be written out, with no variable in it.
# Whoever publishes the extension puts the repository's own in place of example.org: see docs/slicer.md.
set(EXTENSION_HOMEPAGE "https://example.org/EchoMultiViewRegistration")
set(EXTENSION_CONTRIBUTORS "The EchoMultiViewRegistration contributors")
set(EXTENSION_DESCRIPTION "Aligns 3D+t echocardiography views from any probe position, without landmarks, and fuses them.")
set(EXTENSION_ICONURL "https://example.org/EchoMultiViewRegistration/raw/main/Resources/Icons/EchoMultiViewRegistration.png")
set(EXTENSION_SCREENSHOTURLS "https://example.org/EchoMultiViewRegistration/raw/main/Resources/Screenshots/overview.png")
set(EXTENSION_DEPENDS "PyTorch")
set(EXTENSION_LICENSE_FILE "${CMAKE_CURRENT_SOURCE_DIR}/LICENSE")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(EchoMultiViewRegistration)
if(BUILD_TESTING)
  add_subdirectory(Testing)
endif()

# The module's macro packages only what lies below the module's own folder.
set(icon Resources/Icons/EchoMultiViewRegistration.png)
configure_file(${icon} ${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}/${icon} COPYONLY)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
