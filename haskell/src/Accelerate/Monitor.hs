-- | An exact ledger of the memory that GHC's profiler cannot see. It needs no
-- set-up, and any thread may call anything here.
--
-- > import Accelerate.Monitor
-- > import Foreign (free, mallocBytes)
-- >
-- > main :: IO ()
-- > main = do
-- >   (_, usage) <- measure localPool . withLabel "weights" $ do
-- >     block <- mallocBytes 4096
-- >     recordAlloc localPool block 4096
-- >     recordFree localPool block
-- >     free block
-- >   print (usagePeak usage)
--
-- The environment chooses the views: @ACCMON_STATS=1@ prints a table at exit,
-- @ACCMON_TRACY=1@ serves a Tracy viewer, and @accmon run -- PROGRAM@ records.
--
-- Calls that report never throw: misuse is counted in t'Anomalies'. Calls that
-- measure throw a t'MonitorError' if they cannot.
module Accelerate.Monitor
  ( -- * Pools
    MemoryPool
  , namedPool
  , localPool
  , nurseryOf

    -- * Reporting
  , recordAlloc
  , recordAllocAs
  , recordFree
  , recordEviction
  , Eviction (..)
  , recordCopyToDevice
  , recordCopyFromDevice
  , recordDeviceGC
  , recordDriverBytes
  , recordOutOfMemory
  , clearPool
  , recordFreeRange
  , resetPeak

    -- * Tracked pointers
  , mallocTrackedBytes
  , newTrackedForeignPtr
  , newTrackedForeignPtrIO

    -- * Labels
  , withLabel
  , inheritLabel
  , Label
  , makeLabel
  , unlabelled
  , withKey

    -- * The timeline
  , withZone
  , emitMark
  , emitMessage
  , emitPlot
  , startTracy
  , viewerAttached

    -- * Snapshots
  , Snapshot
  , takeSnapshot
  , diffSnapshots
  , snapshotCounters
  , snapshotPools
  , snapshotHolders
  , snapshotAnomalies
  , snapshotKernels
  , snapshotEstimatedPools
  , snapshotResident
  , snapshotGauges
  , snapshotUnmeasured
  , snapshotJson
  , poolStats
  , Counters (..)
  , PoolStats (..)
  , Holder (..)
  , CallSite (..)
  , Anomalies (..)
  , KernelStats (..)
  , ResidentMemory (..)
  , GaugeReading (..)
  , Unmeasured (..)

    -- * Scopes, watermarks and leaks
  , measure
  , Usage (..)
  , withWatermark
  , withBlockingWatermark
  , checkWatermarks
  , withLeakCheck
  , withLeakCheckUsing
  , LeakCheck (..)
  , defaultLeakCheck
  , Leaks (..)

    -- * Errors
  , MonitorError (..)
  , ErrorKind (..)
  , hooksEnabled
  ) where

import Accelerate.Monitor.ForeignPtr
import Accelerate.Monitor.Internal.Error
import Accelerate.Monitor.Internal.Flag
import Accelerate.Monitor.Internal.Rows
import Accelerate.Monitor.Label
import Accelerate.Monitor.Leak
import Accelerate.Monitor.Pool
import Accelerate.Monitor.Snapshot
import Accelerate.Monitor.Timeline
import Accelerate.Monitor.Watch
