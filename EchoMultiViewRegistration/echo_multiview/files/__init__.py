"""Reading and writing. Only this package needs SimpleITK and pydicom."""
