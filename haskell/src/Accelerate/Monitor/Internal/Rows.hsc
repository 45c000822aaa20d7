-- | The structs that the C ABI fills in, as records.
module Accelerate.Monitor.Internal.Rows
  ( PoolStats (..)
  , Holder (..)
  , CallSite (..)
  , KernelStats (..)
  , GaugeReading (..)
  , Unmeasured (..)
  , Usage (..)
  , Reader
  , readPool
  , readHolder
  , readKernel
  , readGauge
  , readUnmeasured
  , readUsage
  , readCount
  ) where

import Accelerate.Monitor.Internal.Text (peekUtf8)
import Foreign
import Foreign.C (CBool, CSize)

#include "accmon.h"

-- A pool's figures come from the header's list.
#define FIELD(name, field, meaning) hsc_printf("\n  , " #field " :: !Int64\n  -- ^ " meaning);
#define PEEK(name, field, meaning) hsc_printf(" <*> peekByteOff row %zu", offsetof(accmon_pool_stats_t, name));
#define hsc_pool_figures(each) ACCMON_POOL_FIGURES(each)

-- | The totals of one pool.
data PoolStats = PoolStats
  { poolName :: !String
  #{pool_figures FIELD}
  }
  deriving (Eq, Show)

-- | The live blocks of a pool that share a label and a call site.
data Holder = Holder
  { holderPool :: !String
  , holderLabel :: !String
  -- ^ @(unlabelled)@ if they have none.
  , holderSite :: !(Maybe CallSite)
  , holderBytes :: !Int64
  , holderBlocks :: !Int64
  }
  deriving (Eq, Show)

-- | A place in the source.
data CallSite = CallSite
  { siteFile :: !String
  , siteLine :: !Int
  , siteFunction :: !String
  -- ^ Empty unless the enclosing function has a @HasCallStack@ constraint.
  }
  deriving (Eq, Ord, Show)

-- | The times of one GPU kernel, in nanoseconds.
data KernelStats = KernelStats
  { kernelName :: !String
  , kernelCount :: !Word64
  -- ^ Launches that were timed.
  , kernelLaunches :: !Word64
  -- ^ The launches that those stand for, if only one in N is timed.
  , kernelTotalNs :: !Word64
  , kernelP50Ns :: !Word64
  , kernelP99Ns :: !Word64
  , kernelMaxNs :: !Word64
  }
  deriving (Eq, Show)

-- | The latest sample of a device counter, or of one of GHC's figures.
data GaugeReading = GaugeReading
  { gaugeDevice :: !String
  , gaugeCounter :: !String
  , gaugeValue :: !Double
  }
  deriving (Eq, Show)

-- | Something that is unavailable, and why.
data Unmeasured = Unmeasured
  { unmeasuredDevice :: !String
  -- ^ Empty for a whole back end.
  , unmeasuredWhat :: !String
  , unmeasuredCause :: !String
  }
  deriving (Eq, Show)

-- | What happened in a pool during a scope.
data Usage = Usage
  { usagePeak :: !Int64
  -- ^ The most that live bytes rose above their level at the start.
  , usageTotal :: !Int64
  , usageNet :: !Int64
  -- ^ Live bytes at the end, less those at the start.
  }
  deriving (Eq, Show)

-- | Takes a call that fills in a struct, and gives 'Nothing' if that returns false.
type Reader row = (Ptr () -> IO CBool) -> IO (Maybe row)

reader :: Int -> (Ptr () -> IO row) -> Reader row
reader size peekRow fill = allocaBytes size $ \row -> do
  pokeByteOff row 0 (fromIntegral size :: CSize)
  filled <- fill row
  if toBool filled then Just <$> peekRow row else pure Nothing

readPool :: Reader PoolStats
readPool = reader #{size accmon_pool_stats_t} $ \row ->
  PoolStats
    <$> (peekUtf8 =<< #{peek accmon_pool_stats_t, name} row)
    #{pool_figures PEEK}

readHolder :: String -> Reader Holder
readHolder pool = reader #{size accmon_holder_t} $ \row -> do
  line <- #{peek accmon_holder_t, line} row :: IO Int64
  function <- peekUtf8 =<< #{peek accmon_holder_t, function} row
  file <- maybePeek peekUtf8 =<< #{peek accmon_holder_t, file} row
  Holder pool
    <$> (peekUtf8 =<< #{peek accmon_holder_t, label} row)
    <*> pure ((\path -> CallSite path (fromIntegral line) function) <$> file)
    <*> #{peek accmon_holder_t, bytes} row
    <*> #{peek accmon_holder_t, blocks} row

readKernel :: Reader KernelStats
readKernel = reader #{size accmon_kernel_stats_t} $ \row ->
  KernelStats
    <$> (peekUtf8 =<< #{peek accmon_kernel_stats_t, name} row)
    <*> #{peek accmon_kernel_stats_t, count} row
    <*> #{peek accmon_kernel_stats_t, launches} row
    <*> #{peek accmon_kernel_stats_t, total_ns} row
    <*> #{peek accmon_kernel_stats_t, p50_ns} row
    <*> #{peek accmon_kernel_stats_t, p99_ns} row
    <*> #{peek accmon_kernel_stats_t, max_ns} row

readGauge :: Reader GaugeReading
readGauge = reader #{size accmon_gauge_t} $ \row ->
  GaugeReading
    <$> (peekUtf8 =<< #{peek accmon_gauge_t, device} row)
    <*> (peekUtf8 =<< #{peek accmon_gauge_t, counter} row)
    <*> #{peek accmon_gauge_t, value} row

readUnmeasured :: Reader Unmeasured
readUnmeasured = reader #{size accmon_unavailable_t} $ \row ->
  Unmeasured
    <$> (peekUtf8 =<< #{peek accmon_unavailable_t, device} row)
    <*> (peekUtf8 =<< #{peek accmon_unavailable_t, what} row)
    <*> (peekUtf8 =<< #{peek accmon_unavailable_t, cause} row)

readUsage :: Reader Usage
readUsage = reader #{size accmon_usage_t} $ \row ->
  Usage
    <$> #{peek accmon_usage_t, peak_bytes} row
    <*> #{peek accmon_usage_t, total_bytes} row
    <*> #{peek accmon_usage_t, net_bytes} row

readCount :: Reader (String, Int64)
readCount = reader #{size accmon_count_t} $ \row ->
  (,) <$> (peekUtf8 =<< #{peek accmon_count_t, name} row) <*> #{peek accmon_count_t, value} row
