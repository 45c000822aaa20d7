-- | A leak check for test suites.
module Accelerate.Monitor.Leak
  ( withLeakCheck
  , withLeakCheckUsing
  , LeakCheck (..)
  , defaultLeakCheck
  , Leaks (..)
  ) where

import Accelerate.Monitor.Internal.Error (ErrorKind (..), failWith)
import Accelerate.Monitor.Internal.Measurable (needHooks)
import Accelerate.Monitor.Internal.Rows (CallSite (..), Holder (..), PoolStats (..))
import Accelerate.Monitor.Snapshot
import Control.Concurrent (newEmptyMVar, putMVar, takeMVar, threadDelay)
import Control.Exception (Exception, throwIO)
import Control.Monad (replicateM_, unless, void, when)
import Data.IORef (mkWeakIORef, newIORef)
import Data.Int (Int64)
import Data.List (intercalate, isSuffixOf, partition, sortOn)
import Data.Maybe (fromMaybe)
import Data.Ord (Down (..))
import GHC.Clock (getMonotonicTime)
import GHC.Show (showLitString)
import System.Mem (performMajorGC)
import System.Timeout (timeout)

-- | The holders that grew, and by how much, largest first.
newtype Leaks = Leaks [Holder] deriving (Eq)

-- | In ASCII, so that a label can neither drive the terminal nor fail to print in the C locale.
instance Show Leaks where
  show (Leaks holders) = intercalate "\n  " ("memory leaked:" : map ((`showLitString` "") . describe) holders) ++ advice
    where
      isNameless holder = holderLabel holder == "(unlabelled)" && null (holderSite holder)
      advice = concat ["\nFor names, use withLabel, or read the report of accmon run --heap." | any isNameless holders]

instance Exception Leaks

describe :: Holder -> String
describe (Holder pool name site bytes blocks) =
  concat [show bytes, " bytes in ", show blocks, " blocks of ", pool, ": ", name, foldMap at site]
  where
    at place = " at " ++ siteFile place ++ ":" ++ show (siteLine place)

-- | How lenient a leak check is. Change the fields of 'defaultLeakCheck'.
data LeakCheck = LeakCheck
  { leakWarmUpRuns :: !Int
  -- ^ How often to run the action first, unchecked, so that it can make its caches and workspaces.
  , leakToleratedBytes :: !Int64
  -- ^ What the checked run may keep, in all the pools that hooks report.
  , leakToleratedHeapBytes :: !(Maybe Int64)
  -- ^ What it may add to the C heap, if that is followed. GHC's runtime allocates
  -- there too, so 'Nothing' allows 32 KiB, or 512 KiB if the heap is sampled.
  }
  deriving (Eq, Show)

-- | No warm-up, and nothing may be kept.
defaultLeakCheck :: LeakCheck
defaultLeakCheck = LeakCheck {leakWarmUpRuns = 0, leakToleratedBytes = 0, leakToleratedHeapBytes = Nothing}

-- | Runs an action, lets finalizers run, and throws t'Leaks' if any label or call
-- site holds more than it did before. Nurseries and driver pools are caches, and
-- do not count. The C heap does, under @ACCMON_HEAP@ or @accmon run --heap@.
--
-- It throws a t'Accelerate.Monitor.MonitorError' if it cannot tell: when nothing at
-- all is being reported, or some calls could not be tracked.
--
-- It keeps collecting for as long as finalizers make progress, and gives up after
-- a second without any. Other threads' blocks count too, so do not run such tests
-- in parallel (for tasty, pass @-j1@).
withLeakCheck :: IO a -> IO a
withLeakCheck = withLeakCheckUsing defaultLeakCheck

-- | 'withLeakCheck' with a warm-up and a tolerance. The result is the checked run's.
--
-- > withLeakCheckUsing defaultLeakCheck {leakWarmUpRuns = 1} (replicateM_ 100 step)
withLeakCheckUsing :: LeakCheck -> IO a -> IO a
withLeakCheckUsing check action = do
  needHooks
  when (any (< 0) (fromIntegral (leakWarmUpRuns check) : leakToleratedBytes check : foldMap pure (leakToleratedHeapBytes check))) $
    failWith BadArgument ("a leak check cannot have a negative field: " ++ show check)
  replicateM_ (leakWarmUpRuns check) action
  before <- settledSnapshot check
  result <- action
  (leaks, after) <- remaining check before
  unless (null leaks) $ throwIO (Leaks (sortOn (Down . holderBytes) leaks))
  needEvidence before after
  pure result

heapPool :: String
heapPool = "malloc"

-- | No leak was seen, which means nothing unless one could have been.
needEvidence :: Snapshot -> Snapshot -> IO ()
needEvidence before after = do
  unless (any isReporting (snapshotPools after)) . failWith Unavailable $
    "nothing is being reported, so a leak could not be seen: report blocks with recordAlloc, "
      ++ "or follow the C heap with ACCMON_HEAP=exact"
  when (isNew "untracked" || isNew "over_limit" && bytesReported > sum (map totalBytes (snapshotPools change))) $
    failWith OverLimit "some allocations could not be tracked, so a leak may have been missed"
  where
    isReporting pool = poolName pool == heapPool || totalBytes pool > 0 || liveBlocks pool > 0
    change = diffSnapshots before after
    isNew anomaly = anomaly `elem` map fst (allAnomalies (snapshotAnomalies change))
    bytesReported = bytesAllocatedLocal (snapshotCounters change) + bytesAllocatedRemote (snapshotCounters change)

-- | Earlier garbage must go first, or its frees would hide a leak from the same place.
settledSnapshot :: LeakCheck -> IO Snapshot
settledSnapshot check = settle (10 :: Int) =<< takeSnapshot
  where
    settle rounds previous = do
      current <- runFinalizers >> takeSnapshot
      let hasSettled = null (excess check {leakToleratedBytes = 0} current previous)
      if rounds == 0 || hasSettled then pure current else settle (rounds - 1) current

remaining :: LeakCheck -> Snapshot -> IO ([Holder], Snapshot)
remaining check before = poll (maxBound, maxBound) 0
  where
    poll least progressedAt = do
      after <- runFinalizers >> takeSnapshot
      now <- getMonotonicTime
      let leaks = excess check before after
          held = (sum (map holderBytes leaks), sum (map holderBlocks leaks))
      case leaks of
        [] -> pure ([], after)
        _ | held < least -> poll held now
          | now - progressedAt < 1 -> threadDelay 20000 >> poll least progressedAt
          | otherwise -> pure (leaks, after)

-- | The holders that grew, if together they grew by more than is tolerated.
excess :: LeakCheck -> Snapshot -> Snapshot -> [Holder]
excess check earlier later = [holder | isOver, holder <- hooked] ++ [holder | isHeapOver, holder <- heap]
  where
    change = diffSnapshots earlier later
    (heap, hooked) = partition ((== heapPool) . holderPool) (filter grew (snapshotHolders change))
    grew holder = (holderBytes holder > 0 || holderBlocks holder > 0) && not (isCache (holderPool holder))
    isCache pool = pool == "nursery" || any (`isSuffixOf` pool) ["/nursery", "/driver"]
    isOver = leakToleratedBytes check == 0 || sum (map (max 0 . holderBytes) hooked) > leakToleratedBytes check
    isHeapOver = sum [liveBytes pool | pool <- snapshotPools change, poolName pool == heapPool] > heapAllowance
    heapAllowance = fromMaybe (max (leakToleratedBytes check) runtimeAllowance) (leakToleratedHeapBytes check)
    runtimeAllowance = 1024 * if heapPool `elem` snapshotEstimatedPools later then 512 else 32

-- | Haskell finalizers run on a thread of their own after a collection; one of
-- ours shows that this thread has had its turn. C finalizers may wait for the next.
runFinalizers :: IO ()
runFinalizers = do
  ran <- newEmptyMVar
  _ <- newIORef () >>= (`mkWeakIORef` putMVar ran ())
  performMajorGC
  void (timeout 1000000 (takeMVar ran))
  performMajorGC
