"""The panel. It is written for PythonQt, where a Qt property is read as an attribute."""
