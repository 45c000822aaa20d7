-- | Reading the monitor from inside the program.
module Accelerate.Monitor.Snapshot
  ( Snapshot
  , takeSnapshot
  , diffSnapshots
  , Counters (..)
  , snapshotCounters
  , Anomalies (..)
  , snapshotAnomalies
  , snapshotPools
  , snapshotHolders
  , snapshotKernels
  , snapshotEstimatedPools
  , ResidentMemory (..)
  , snapshotResident
  , snapshotGauges
  , snapshotUnmeasured
  , snapshotJson
  , poolStats
  ) where

import Accelerate.Monitor.Internal.Error (ErrorKind (..), failWith)
import Accelerate.Monitor.Internal.Measurable (measurable)
import Accelerate.Monitor.Internal.Rows
import Accelerate.Monitor.Pool (MemoryPool (..))
import Control.Exception (mask_)
import Control.Monad (filterM, when, zipWithM)
import Data.ByteString (ByteString, packCStringLen)
import Data.Maybe (fromMaybe)
import Foreign
import Foreign.C (CBool (..), CSize (..), CString)
import System.IO.Unsafe (unsafePerformIO)

-- | The state of the monitor between two hooks, or the difference of two such
-- states. It never changes.
newtype Snapshot = Snapshot (ForeignPtr Snapshot)

-- | Throws a 'Accelerate.Monitor.MonitorError' if there is no memory for it.
takeSnapshot :: IO Snapshot
takeSnapshot = c_sampleResident >> adopt c_take

-- | @diffSnapshots earlier later@ is what changed in the counters, anomalies,
-- pools and holders. What shrank is negative.
diffSnapshots :: Snapshot -> Snapshot -> Snapshot
diffSnapshots earlier (Snapshot later) = inspect earlier (adopt . withForeignPtr later . c_diff)

adopt :: IO (Ptr Snapshot) -> IO Snapshot
adopt make = mask_ $ do
  snapshot <- make
  when (snapshot == nullPtr) $ failWith NoMemory "there is no memory for a snapshot"
  Snapshot <$> newForeignPtr c_free snapshot

inspect :: Snapshot -> (Ptr Snapshot -> IO a) -> a
inspect (Snapshot snapshot) = unsafePerformIO . withForeignPtr snapshot

type RowCall = CSize -> Ptr () -> IO CBool

rows :: Reader row -> RowCall -> IO [row]
rows readRow call = from 0 []
  where
    from index found = readRow (call index) >>= maybe (pure (reverse found)) (from (index + 1) . (: found))

-- | Accelerate's seven counters.
data Counters = Counters
  { bytesAllocatedLocal :: !Int64
  , bytesAllocatedRemote :: !Int64
  , bytesCopiedToRemote :: !Int64
  , bytesCopiedFromRemote :: !Int64
  , bytesEvictedFromRemote :: !Int64
  , numRemoteGcs :: !Int64
  , numEvictions :: !Int64
  }
  deriving (Eq, Show)

-- | The seven counters.
snapshotCounters :: Snapshot -> Counters
snapshotCounters snapshot =
  Counters
    { bytesAllocatedLocal = count "total_bytes_allocated_local"
    , bytesAllocatedRemote = count "total_bytes_allocated_remote"
    , bytesCopiedToRemote = count "total_bytes_copied_to_remote"
    , bytesCopiedFromRemote = count "total_bytes_copied_from_remote"
    , bytesEvictedFromRemote = count "total_bytes_evicted_from_remote"
    , numRemoteGcs = count "num_remote_gcs"
    , numEvictions = count "num_evictions"
    }
  where
    count = countIn (inspect snapshot (rows readCount . c_counter))

-- | Misuse, and what the monitor missed.
data Anomalies = Anomalies
  { unmatchedFrees :: !Int64
  , doubleAllocs :: !Int64
  , badArguments :: !Int64
  , droppedEvents :: !Int64
  , allAnomalies :: ![(String, Int64)]
  -- ^ Every kind that is not 0, these four included, named as in the JSON snapshot.
  }
  deriving (Eq, Show)

-- | A correct program has @null (allAnomalies (snapshotAnomalies snapshot))@.
snapshotAnomalies :: Snapshot -> Anomalies
snapshotAnomalies snapshot =
  Anomalies
    { unmatchedFrees = countIn counts "unmatched_frees"
    , doubleAllocs = countIn counts "double_allocs"
    , badArguments = countIn counts "bad_arguments"
    , droppedEvents = countIn counts "dropped_events"
    , allAnomalies = filter ((/= 0) . snd) counts
    }
  where
    counts = inspect snapshot (rows readCount . c_anomaly)

countIn :: [(String, Int64)] -> String -> Int64
countIn counts name = fromMaybe 0 (lookup name counts)

-- | In order of first use.
snapshotPools :: Snapshot -> [PoolStats]
snapshotPools snapshot = inspect snapshot (rows readPool . c_pool)

-- | Pool by pool, and largest first within each.
snapshotHolders :: Snapshot -> [Holder]
snapshotHolders snapshot = inspect snapshot $ \raw ->
  let holders index pool = rows (readHolder (poolName pool)) (c_holder raw index)
   in concat <$> zipWithM holders [0 ..] (snapshotPools snapshot)

-- | With the most total time first.
snapshotKernels :: Snapshot -> [KernelStats]
snapshotKernels snapshot = inspect snapshot (rows readKernel . c_kernel)

-- | The pools whose blocks are samples, so that their figures are estimates.
snapshotEstimatedPools :: Snapshot -> [String]
snapshotEstimatedPools snapshot = inspect snapshot $ \raw ->
  map (poolName . snd) <$> filterM (fmap toBool . c_isEstimated raw . fst) (zip [0 ..] (snapshotPools snapshot))

-- | Where the process's resident bytes are. The parts are estimates, and add up to
-- the total. One that is 'Nothing' is within 'residentOther', and
-- 'snapshotUnmeasured' says why.
data ResidentMemory = ResidentMemory
  { residentTotal :: !Int64
  , residentGhcLive :: !(Maybe Int64)
  -- ^ As of the latest collection. It counts whole blocks of pinned objects.
  , residentGhcSlack :: !(Maybe Int64)
  , residentCInUse :: !(Maybe Int64)
  , residentCSlack :: !(Maybe Int64)
  , residentFiles :: !Int64
  , residentOther :: !Int64
  }
  deriving (Eq, Show)

-- | 'Nothing' unless @ACCMON_RESIDENT@ or @ACCMON_HEAP@ is on.
snapshotResident :: Snapshot -> Maybe ResidentMemory
snapshotResident snapshot = do
  total <- part "total_bytes"
  ResidentMemory total (part "ghc_live_bytes") (part "ghc_slack_bytes") (part "c_in_use_bytes") (part "c_slack_bytes")
    <$> part "files_bytes"
    <*> part "other_bytes"
  where
    parts = [(counter, round value) | GaugeReading "resident" counter value <- snapshotGauges snapshot]
    part counter = lookup counter parts

-- | By device and counter.
snapshotGauges :: Snapshot -> [GaugeReading]
snapshotGauges snapshot = inspect snapshot (rows readGauge . c_gauge)

-- | What was asked for and cannot be measured.
snapshotUnmeasured :: Snapshot -> [Unmeasured]
snapshotUnmeasured snapshot = inspect snapshot (rows readUnmeasured . c_unavailable)

-- | What @ACCMON_JSON@ writes, in UTF-8.
snapshotJson :: Snapshot -> ByteString
snapshotJson snapshot = inspect snapshot $ \raw -> do
  count <- c_json raw nullPtr 0
  allocaBytes (fromIntegral count + 1) $ \buffer ->
    c_json raw buffer (count + 1) >> packCStringLen (buffer, fromIntegral count)

-- | Reads one pool, which is much cheaper than a snapshot.
poolStats :: MemoryPool -> IO PoolStats
poolStats pool = do
  handle <- measurable pool
  readPool (c_poolStats handle) >>= maybe (failWith InternalError ("cannot read the pool " ++ poolText pool)) pure

foreign import ccall safe "accmon_snapshot_take" c_take :: IO (Ptr Snapshot)
foreign import ccall safe "accmon_snapshot_diff" c_diff :: Ptr Snapshot -> Ptr Snapshot -> IO (Ptr Snapshot)
foreign import ccall unsafe "&accmon_snapshot_free" c_free :: FinalizerPtr Snapshot
foreign import ccall unsafe "accmon_snapshot_counter" c_counter :: Ptr Snapshot -> RowCall
foreign import ccall unsafe "accmon_snapshot_anomaly" c_anomaly :: Ptr Snapshot -> RowCall
foreign import ccall unsafe "accmon_snapshot_pool" c_pool :: Ptr Snapshot -> RowCall
foreign import ccall unsafe "accmon_snapshot_holder" c_holder :: Ptr Snapshot -> CSize -> RowCall
foreign import ccall unsafe "accmon_snapshot_kernel" c_kernel :: Ptr Snapshot -> RowCall
foreign import ccall unsafe "accmon_snapshot_gauge" c_gauge :: Ptr Snapshot -> RowCall
foreign import ccall unsafe "accmon_snapshot_unavailable" c_unavailable :: Ptr Snapshot -> RowCall
foreign import ccall unsafe "accmon_snapshot_pool_is_estimated" c_isEstimated :: Ptr Snapshot -> CSize -> IO CBool
foreign import ccall safe "accmon_resident_sample" c_sampleResident :: IO ()
foreign import ccall safe "accmon_snapshot_json" c_json :: Ptr Snapshot -> CString -> CSize -> IO CSize
foreign import ccall unsafe "accmon_pool_stats" c_poolStats :: Word32 -> Ptr () -> IO CBool
