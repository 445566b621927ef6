{-# LANGUAGE CPP #-}

-- | Builds the C library with cargo, and bundles it with the Haskell one.
module Main (main) where

import Control.Monad (when)
import Data.Maybe (maybeToList)
import Distribution.PackageDescription
import Distribution.Compiler (PerCompilerFlavor (..))
import Distribution.Simple
import Distribution.Simple.BuildPaths (mkGenericSharedBundledLibName, mkGenericSharedLibName)
import Distribution.Simple.LocalBuildInfo
import Distribution.Simple.Setup (BuildFlags)
#if MIN_VERSION_Cabal(3,14,0)
import Distribution.Utils.Path (getSymbolicPath)
#endif
import System.Directory (copyFile, createDirectoryIfMissing, findExecutable, makeAbsolute)
import System.Exit (die)
import System.FilePath (takeFileName, (</>))
import System.Info (os)
import System.Process (callProcess)

main :: IO ()
main = defaultMainWithHooks simpleUserHooks {buildHook = build}

build :: PackageDescription -> LocalBuildInfo -> UserHooks -> BuildFlags -> IO ()
build description local hooks flags = do
  let isBundled = not (all (null . extraBundledLibs . libBuildInfo) (maybeToList (library description)))
  linked <- if isBundled then (`linkInto` description) <$> buildArchive local else pure description
  buildHook simpleUserHooks linked local hooks flags

-- | Cabal 3.12 made the field a function, and 3.14 gave its result a type of its own.
buildFolder :: LocalBuildInfo -> FilePath
#if MIN_VERSION_Cabal(3,14,0)
buildFolder = getSymbolicPath . buildDir
#else
buildFolder = buildDir
#endif

-- | Thread-exit hooks point into the library. Apple's linker has no such option.
neverUnloaded :: [String]
neverUnloaded = ["-Wl,-z,nodelete" | os /= "darwin"]

-- | Leaves the static and the shared library where Cabal looks for bundled ones.
buildArchive :: LocalBuildInfo -> IO FilePath
buildArchive local = do
  when (os == "mingw32") (die "the Haskell package of ppamltracer does not support Windows")
  cargo <- findExecutable "cargo" >>= maybe (die "ppamltracer needs cargo to build: see https://rustup.rs") pure
  folder <- makeAbsolute (buildFolder local)
  createDirectoryIfMissing True folder
  callProcess cargo $
    words "rustc --quiet --release --locked --manifest-path rust/Cargo.toml -p ppamltracer-capi --crate-type staticlib"
      ++ ["--target-dir", folder </> "cargo"]
  let archive = folder </> "libCppamltracer.a"
      named scheme = folder </> scheme (hostPlatform local) (compilerId (compiler local)) "Cppamltracer"
      shared = named mkGenericSharedLibName
      whole
        | os == "darwin" = ["-Wl,-force_load", archive, "-Wl,-install_name,@rpath/" ++ takeFileName shared]
        | otherwise = ["-Wl,--whole-archive", archive, "-Wl,--no-whole-archive"]
  copyFile (folder </> "cargo" </> "release" </> "libppamltracer.a") archive
  callProcess "cc" (["-shared", "-o", shared] ++ neverUnloaded ++ whole)
  -- Cabal's releases differ in which name they install.
  copyFile shared (named mkGenericSharedBundledLibName)
  pure archive

-- | GHCi loads the package's own shared library, which must then hold the C library too.
linkInto :: FilePath -> PackageDescription -> PackageDescription
linkInto archive description = description {library = link <$> library description}
  where
    link lib = lib {libBuildInfo = libBuildInfo lib <> mempty {sharedOptions = PerCompilerFlavor options' []}}
    options' = map ("-optl" ++) (archive : neverUnloaded)
