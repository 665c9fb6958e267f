# CTest runs the module's self-test inside Slicer. The other tests here run under pytest.
slicer_add_python_unittest(SCRIPT ${PROJECT_SOURCE_DIR}/EchoMultiViewRegistration/EchoMultiViewRegistration.py)
