"""Import all of apel and of its extras, to show that the bundle lacks nothing."""

import pkgutil
from importlib import import_module

import apel

for module in pkgutil.walk_packages(apel.__path__, "apel."):
    if not module.name.startswith(("apel.__main__", "apel.db.migrations.")):
        import_module(module.name)
for name in "argo_ams_library", "htcondor2", "openpyxl", "psycopg2", "pymysql", "waitress":
    import_module(name)
