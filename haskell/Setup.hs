{-# LANGUAGE CPP #-}

-- | Builds the Rust runtime and merges it into one object, which
-- "Accelerate.Monitor.Internal.Runtime" embeds. Unlike an archive or a shared
-- library beside the package, that object is there in every way of linking,
-- Template Haskell and GHCi included.
module Main (main) where

import Control.Monad (unless, when)
import Data.List (isPrefixOf, stripPrefix)
import Data.Maybe (mapMaybe)
import Distribution.Simple
import Distribution.Simple.BuildPaths (autogenPackageModulesDir)
import Distribution.Simple.LocalBuildInfo
import Distribution.Simple.Program (ghcProgram, lookupProgram, programOverrideArgs)
import Distribution.Types.Flag (unFlagAssignment, unFlagName)
import System.Directory
import System.Environment (getEnvironment, lookupEnv)
import System.Exit (ExitCode (..), die)
import System.FilePath ((</>))
import System.IO (readFile')
import System.Info (os)
import System.Process

main :: IO ()
main =
  defaultMainWithHooks
    simpleUserHooks
      { buildHook = \package info hooks flags -> prepare info >> buildHook simpleUserHooks package info hooks flags
      , replHook = \package info hooks flags args -> prepare info >> replHook simpleUserHooks package info hooks flags args
      , haddockHook = \package info hooks flags -> prepare info >> haddockHook simpleUserHooks package info hooks flags
      }

generatedDirectory :: LocalBuildInfo -> FilePath
#if MIN_VERSION_Cabal(3,14,0)
generatedDirectory info = interpretSymbolicPathLBI info (autogenPackageModulesDir info)
#else
generatedDirectory = autogenPackageModulesDir
#endif

prepare :: LocalBuildInfo -> IO ()
prepare info = do
  unless (os == "linux") $ stop "only Linux is supported"
  expectOwnOptions info
  directory <- makeAbsolute (generatedDirectory info)
  createDirectoryIfMissing True directory
  tracy <- tracyFeatures info
  archive <- maybe (runCargo tracy (directory </> "cargo")) (checkPrebuilt tracy) . nonEmpty =<< lookupEnv "ACCMON_ARCHIVE"
  let object = directory </> "accmon_runtime.o"
      stampFile = directory </> "accmon_runtime.stamp"
  stamp <- show . (,) archive <$> getModificationTime archive
  isCurrent <- stampFile `holds` stamp
  unless isCurrent $ do
    merge archive object
    writeFile (directory </> "accmon_runtime.h") ("#define ACCMON_RUNTIME_OBJECT " ++ show object ++ "\n")
    writeFile stampFile stamp
  where
    nonEmpty value = if value == Just "" then Nothing else value

holds :: FilePath -> String -> IO Bool
holds file text = do
  exists <- doesFileExist file
  if exists then (== text) <$> readFile' file else pure False

flagsOn :: LocalBuildInfo -> [String]
flagsOn info = [unFlagName flag | (flag, True) <- unFlagAssignment (flagAssignment info)]

-- | @accmon init@ gives this package a flag and a GHC option. If only the flag arrives, then
-- Accelerate has lost its preprocessor too, and would build but report nothing.
expectOwnOptions :: LocalBuildInfo -> IO ()
expectOwnOptions info =
  when ("accmon-init" `elem` flagsOn info && "-optP-DACCMON_INIT" `notElem` options) . stop $
    "cabal has dropped the GHC options that `accmon init` set. Before version 3.8 it does so when there are "
      ++ "ghc-options on its command line, under `program-options` or in its own configuration. Move those "
      ++ "under `package *` or `package NAME` in cabal.project, or use a later cabal."
  where
    options = foldMap programOverrideArgs (lookupProgram ghcProgram (withPrograms info))

-- | The flags that choose a version of Tracy have the names of cargo's features.
tracyFeatures :: LocalBuildInfo -> IO [String]
tracyFeatures info = do
  let chosen = filter ("tracy-" `isPrefixOf`) (flagsOn info)
  when (length chosen > 1) $ stop ("only one of these flags may be on: " ++ unwords chosen)
  pure chosen

checkPrebuilt :: [String] -> FilePath -> IO FilePath
checkPrebuilt tracy archive = do
  unless (null tracy) $ stop ("the flag " ++ unwords tracy ++ " cannot apply to ACCMON_ARCHIVE: give it to cargo as a feature instead")
  exists <- doesFileExist archive
  unless exists $ stop ("ACCMON_ARCHIVE must be the absolute path of libaccmon.a, but there is no file " ++ archive)
  pure archive

-- | Returns the archive. The target directory is always our own: cargo goes by
-- modification times, which an sdist does not keep, so in a shared one it could
-- take another version's build for this one's.
runCargo :: [String] -> FilePath -> IO FilePath
runCargo features target = do
  cargo <- needProgram "cargo" "Install Rust 1.88 or later: from https://rustup.rs, or on Debian 12 with `apt-get install cargo-web`."
  -- Naming the host fixes where the archive goes, whatever the user's own configuration says.
  host <- concat . mapMaybe (stripPrefix "host: ") . lines <$> readProcess cargo ["-vV"] ""
  environment <- getEnvironment
  let arguments =
        words "rustc --release --lib --crate-type staticlib --no-default-features --locked"
          ++ ["--features", unwords features, "--target", host, "--target-dir", target]
      -- An sdist does not keep the wrapper executable, and `merge` does its job.
      noWrapper = ("RUSTC_WORKSPACE_WRAPPER", "") : filter ((/= "RUSTC_WORKSPACE_WRAPPER") . fst) environment
  -- cargo reads .cargo/config.toml from the directory that it runs in.
  run (proc cargo arguments) {cwd = Just ".rust", env = Just noWrapper} "cargo failed; it needs Rust 1.88 or later and a C++ compiler"
  pure (target </> host </> "release" </> "libaccmon.a")

-- | Leaves only the C ABI global.
merge :: FilePath -> FilePath -> IO ()
merge archive object = do
  mapM_ (`needProgram` "Install GNU binutils.") ["ld", "objcopy", "readelf"]
  run (proc "sh" [".rust/build/merge.sh", archive, object]) ("cannot merge " ++ archive)

run :: CreateProcess -> String -> IO ()
run command failure = do
  status <- withCreateProcess command $ \_ _ _ -> waitForProcess
  when (status /= ExitSuccess) $ stop failure

needProgram :: String -> String -> IO FilePath
needProgram name cure = maybe (stop (name ++ " is not on the PATH. " ++ cure)) pure =<< findExecutable name

stop :: String -> IO a
stop cause = die ("accelerate-monitor cannot be built: " ++ cause)
