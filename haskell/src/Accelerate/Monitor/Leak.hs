-- | A leak check for test suites.
module Accelerate.Monitor.Leak (withLeakCheck, Leaks (..)) where

import Accelerate.Monitor.Internal.Measurable (needHooks)
import Accelerate.Monitor.Internal.Rows (CallSite (..), Holder (..))
import Accelerate.Monitor.Snapshot (Snapshot, diffSnapshots, snapshotHolders, takeSnapshot)
import Control.Concurrent (newEmptyMVar, putMVar, takeMVar, threadDelay)
import Control.Exception (Exception, throwIO)
import Control.Monad (unless, void)
import Data.IORef (mkWeakIORef, newIORef)
import Data.List (intercalate, isSuffixOf, sortOn)
import Data.Ord (Down (..))
import GHC.Clock (getMonotonicTime)
import GHC.Show (showLitString)
import System.Mem (performMajorGC)
import System.Timeout (timeout)

-- | The holders that grew, and by how much, largest first.
newtype Leaks = Leaks [Holder] deriving (Eq)

-- | In ASCII, so that a label can neither drive the terminal nor fail to print in the C locale.
instance Show Leaks where
  show (Leaks holders) = intercalate "\n  " ("memory leaked:" : map ((`showLitString` "") . describe) holders)

instance Exception Leaks

describe :: Holder -> String
describe (Holder pool name site bytes blocks) =
  concat [show bytes, " bytes in ", show blocks, " blocks of ", pool, ": ", name, foldMap at site]
  where
    at place = " at " ++ siteFile place ++ ":" ++ show (siteLine place)

-- | Runs an action, lets finalizers run, and throws t'Leaks' if any label or call
-- site holds more than it did before. Nurseries and driver pools are caches, and
-- do not count.
--
-- It keeps collecting for as long as finalizers make progress, and gives up after
-- a second without any. Other threads' blocks count too, so do not run such tests
-- in parallel (for tasty, pass @-j1@).
withLeakCheck :: IO a -> IO a
withLeakCheck action = do
  needHooks
  before <- settledSnapshot
  result <- action
  leaks <- remaining before
  unless (null leaks) $ throwIO (Leaks (sortOn (Down . holderBytes) leaks))
  pure result

-- | Earlier garbage must go first, or its frees would hide a leak from the same place.
settledSnapshot :: IO Snapshot
settledSnapshot = settle (10 :: Int) =<< takeSnapshot
  where
    settle rounds previous = do
      current <- runFinalizers >> takeSnapshot
      if rounds == 0 || null (growth current previous) then pure current else settle (rounds - 1) current

remaining :: Snapshot -> IO [Holder]
remaining before = poll (maxBound, maxBound) 0
  where
    poll least progressedAt = do
      leaks <- runFinalizers >> growth before <$> takeSnapshot
      now <- getMonotonicTime
      let held = (sum (map holderBytes leaks), sum (map holderBlocks leaks))
      case leaks of
        [] -> pure []
        _ | held < least -> poll held now
          | now - progressedAt < 1 -> threadDelay 20000 >> poll least progressedAt
          | otherwise -> pure leaks

growth :: Snapshot -> Snapshot -> [Holder]
growth earlier later = filter grew (snapshotHolders (diffSnapshots earlier later))
  where
    grew holder = (holderBytes holder > 0 || holderBlocks holder > 0) && not (isCache (holderPool holder))
    isCache pool = pool == "nursery" || any (`isSuffixOf` pool) ["/nursery", "/driver"]

-- | Haskell finalizers run on a thread of their own after a collection; one of
-- ours shows that this thread has had its turn. C finalizers may wait for the next.
runFinalizers :: IO ()
runFinalizers = do
  ran <- newEmptyMVar
  _ <- newIORef () >>= (`mkWeakIORef` putMVar ran ())
  performMajorGC
  void (timeout 1000000 (takeMVar ran))
  performMajorGC
