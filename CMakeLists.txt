cmake_minimum_required(VERSION 3.20.6...3.28.0 FATAL_ERROR)

project(EchoMultiViewRegistration)

# The catalogue wants web addresses. A packager passes the repository's, and that of its raw files.
set(ECHO_MULTIVIEW_HOMEPAGE "https://www.slicer.org" CACHE STRING "The repository's web page")
set(ECHO_MULTIVIEW_FILES_URL "${ECHO_MULTIVIEW_HOMEPAGE}/raw/main" CACHE STRING "Where its files are served")

set(EXTENSION_HOMEPAGE "${ECHO_MULTIVIEW_HOMEPAGE}")
set(EXTENSION_CONTRIBUTORS "The EchoMultiViewRegistration contributors")
set(EXTENSION_DESCRIPTION "Aligns 3D+t echocardiography views from any probe position, without landmarks, and fuses them.")
set(EXTENSION_ICONURL "${ECHO_MULTIVIEW_FILES_URL}/Resources/Icons/EchoMultiViewRegistration.png")
set(EXTENSION_SCREENSHOTURLS "${ECHO_MULTIVIEW_FILES_URL}/Resources/Screenshots/overview.png")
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
