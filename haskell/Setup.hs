-- | Builds the C library with cargo, and bundles it with the Haskell one.
module Main (main) where

import Data.Maybe (maybeToList)
import Distribution.PackageDescription
import Distribution.Compiler (PerCompilerFlavor (..))
import Distribution.Simple
import Distribution.Simple.BuildPaths (mkGenericSharedBundledLibName, mkGenericSharedLibName)
import Distribution.Simple.LocalBuildInfo (LocalBuildInfo (..))
import Distribution.Simple.Setup (BuildFlags)
import System.Directory (copyFile, createDirectoryIfMissing, findExecutable, makeAbsolute)
import System.Exit (die)
import System.FilePath ((</>))
import System.Process (callProcess)

main :: IO ()
main = defaultMainWithHooks simpleUserHooks {buildHook = build}

build :: PackageDescription -> LocalBuildInfo -> UserHooks -> BuildFlags -> IO ()
build description local hooks flags = do
  let isBundled = not (all (null . extraBundledLibs . libBuildInfo) (maybeToList (library description)))
  linked <- if isBundled then (`linkInto` description) <$> buildArchive local else pure description
  buildHook simpleUserHooks linked local hooks flags

-- | Leaves the static and the shared library where Cabal looks for bundled ones.
buildArchive :: LocalBuildInfo -> IO FilePath
buildArchive local = do
  cargo <- findExecutable "cargo" >>= maybe (die "ppamltracer needs cargo to build: see https://rustup.rs") pure
  folder <- makeAbsolute (buildDir local)
  createDirectoryIfMissing True folder
  callProcess cargo $
    words "rustc --quiet --release --manifest-path rust/Cargo.toml -p ppamltracer-capi --crate-type staticlib"
      ++ ["--target-dir", folder </> "cargo"]
  let archive = folder </> "libCppamltracer.a"
      named scheme = folder </> scheme (hostPlatform local) (compilerId (compiler local)) "Cppamltracer"
      shared = named mkGenericSharedLibName
  copyFile (folder </> "cargo" </> "release" </> "libppamltracer.a") archive
  callProcess "cc" ["-shared", "-o", shared, "-Wl,-z,nodelete,--whole-archive", archive, "-Wl,--no-whole-archive"]
  -- Cabal's releases differ in which name they install.
  copyFile shared (named mkGenericSharedBundledLibName)
  pure archive

-- | GHCi loads the package's own shared library, which must then hold the C library too.
linkInto :: FilePath -> PackageDescription -> PackageDescription
linkInto archive description = description {library = link <$> library description}
  where
    link lib = lib {libBuildInfo = libBuildInfo lib <> mempty {sharedOptions = PerCompilerFlavor options' []}}
    options' = ["-optl" ++ archive, "-optl-Wl,-z,nodelete"]
