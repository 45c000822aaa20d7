{-# LANGUAGE CPP #-}

-- | Builds the Rust runtime and merges it into one object, which
-- "Accelerate.Monitor.Internal.Runtime" embeds. Unlike an archive or a shared
-- library beside the package, that object is there in every way of linking,
-- Template Haskell and GHCi included.
module Main (main) where

import Control.Monad (unless, when)
import Data.List (find, isPrefixOf, isSuffixOf)
import Data.Maybe (catMaybes, listToMaybe)
import Distribution.Simple
import Distribution.Simple.BuildPaths (autogenPackageModulesDir)
import Distribution.Simple.LocalBuildInfo
import System.Directory
import System.Environment (lookupEnv)
import System.Exit (ExitCode (..), die)
import System.FilePath ((</>))
import System.IO (hGetContents', readFile')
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
  directory <- makeAbsolute (generatedDirectory info)
  createDirectoryIfMissing True directory
  archive <- maybe (runCargo (directory </> "cargo")) checkPrebuilt . nonEmpty =<< lookupEnv "ACCMON_ARCHIVE"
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

checkPrebuilt :: FilePath -> IO FilePath
checkPrebuilt archive = do
  exists <- doesFileExist archive
  unless exists $ stop ("ACCMON_ARCHIVE must be the absolute path of libaccmon.a, but there is no file " ++ archive)
  pure archive

-- | Returns the archive. The target directory is always our own: cargo goes by
-- modification times, which an sdist does not keep, so in a shared one it could
-- take another version's build for this one's.
runCargo :: FilePath -> IO FilePath
runCargo target = do
  cargo <- needProgram ["cargo"] "Install Rust 1.88 or later: from https://rustup.rs, or on Debian 12 with `apt-get install cargo-web`."
  let arguments =
        words "build --release --lib --no-default-features --locked --message-format=json-render-diagnostics"
          ++ ["--target-dir", target]
      -- cargo reads .cargo/config.toml from the directory that it runs in.
      command = (proc cargo arguments) {cwd = Just "rust", std_out = CreatePipe}
  (messages, status) <- withCreateProcess command $ \_ output _ process ->
    (,) <$> maybe (pure "") hGetContents' output <*> waitForProcess process
  when (status /= ExitSuccess) $ stop "cargo failed; it needs Rust 1.88 or later and a C++ compiler"
  maybe (stop "cargo made no libaccmon.a") pure $
    find ("/libaccmon.a" `isSuffixOf`) (quoted messages)

-- | The text between each pair of double quotes, and between pairs.
quoted :: String -> [String]
quoted text = case break (== '"') text of
  (piece, _ : rest) -> piece : quoted rest
  (piece, []) -> [piece]

-- | Leaves only the C ABI global, so that the program may also hold another
-- Rust standard library or another Tracy client.
merge :: FilePath -> FilePath -> IO ()
merge archive object = do
  let binutils names = needProgram names "Install GNU binutils."
  ld <- binutils ["ld.bfd", "ld"]
  objcopy <- binutils ["objcopy"]
  readelf <- binutils ["readelf"]
  let globalsOf file = definedGlobals <$> readProcess readelf ["--syms", "--wide", file] ""
  public <- filter isPublic <$> globalsOf archive
  when (null public) $ stop (archive ++ " is not libaccmon.a")
  -- Groups are dissolved, or the final link would drop our private copy of an
  -- inline function in favour of someone else's.
  callProcess ld $
    words "--relocatable --gc-sections --force-group-allocation --strip-debug"
      ++ map ("--undefined=" ++) public
      ++ [archive, "-o", object]
  callProcess objcopy $
    words "--remove-section=.llvmbc --remove-section=.llvmcmd"
      ++ map ("--keep-global-symbol=" ++) public
      ++ [object]
  -- objcopy cannot make C++'s "unique" symbols local, but it can rename them.
  unique <- filter (not . isPublic) <$> globalsOf object
  unless (null unique) . callProcess objcopy $
    ["--redefine-sym=" ++ name ++ "=accmon_private" ++ name | name <- unique] ++ [object]

definedGlobals :: String -> [String]
definedGlobals table =
  [ name
  | [_, _, _, _, binding, _, section, name] <- map words (lines table)
  , binding `elem` ["GLOBAL", "WEAK", "UNIQUE"]
  , section /= "UND"
  ]

isPublic :: String -> Bool
isPublic name = any (`isPrefixOf` name) ["accmon_", "__total_bytes_", "__num_evictions", "__num_remote_gcs"]

needProgram :: [String] -> String -> IO FilePath
needProgram names cure = do
  found <- catMaybes <$> mapM findExecutable names
  maybe (stop (last names ++ " is not on the PATH. " ++ cure)) pure (listToMaybe found)

stop :: String -> IO a
stop cause = die ("accelerate-monitor cannot be built: " ++ cause)
