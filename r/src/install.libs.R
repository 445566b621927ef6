# Installs the command beside the package's library.
libraries <- file.path(R_PACKAGE_DIR, paste0("libs", R_ARCH))
commands <- file.path(R_PACKAGE_DIR, "bin")
for (folder in c(libraries, commands)) dir.create(folder, recursive = TRUE, showWarnings = FALSE)
file.copy(c(Sys.glob(paste0("*", SHLIB_EXT)), Sys.glob("symbols.rds")), libraries, overwrite = TRUE)
file.copy(file.path("built", "ppamltracer"), commands, overwrite = TRUE)
