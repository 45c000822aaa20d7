{-# LANGUAGE MagicHash #-}
{-# LANGUAGE UnliftedFFITypes #-}

-- | Reporting to a pool through its handle.
module Accelerate.Monitor.Pool
  ( MemoryPool (..)
  , namedPool
  , localPool
  , nurseryOf
  , recordAlloc
  , recordAllocAs
  , allocFrom
  , recordFree
  , Eviction (..)
  , recordEviction
  , recordCopyToDevice
  , recordCopyFromDevice
  , recordDeviceGC
  , recordDriverBytes
  , recordOutOfMemory
  , clearPool
  , recordFreeRange
  , resetPeak
  ) where

import Accelerate.Monitor.Internal.Flag (hook, hookOr)
import Accelerate.Monitor.Internal.Site (siteOf)
import Accelerate.Monitor.Internal.Task (withThread)
import Accelerate.Monitor.Internal.Text (withUtf8)
import Accelerate.Monitor.Internal.Watermarks (checkWatermarksOf)
import Accelerate.Monitor.Label (Label (..), unlabelled)
import Accelerate.Monitor.Profile (emit_remote_gc, memcpy_from_remote, memcpy_to_remote)
import Data.Int (Int64)
import Data.Word (Word32, Word64)
import Foreign.C (CBool (..), CString)
import Foreign.Marshal.Utils (fromBool)
import Foreign.Ptr (Ptr)
import GHC.Exts (ThreadId#)
import GHC.Stack (CallStack, HasCallStack, callStack)
import System.IO.Unsafe (unsafePerformIO)

-- | A memory space, for the life of the process.
data MemoryPool = MemoryPool
  { poolHandle :: !Word32
  , poolText :: String
  }

instance Eq MemoryPool where
  one == other = poolText one == poolText other

instance Show MemoryPool where
  showsPrec precedence pool = showParen (precedence > 10) (showString "MemoryPool " . shows (poolText pool))

-- | The pool of this name, made if it is new. @local@ is host memory;
-- @nursery@, @X\/nursery@ and @X\/driver@ move no counter; any other is a device.
namedPool :: String -> IO MemoryPool
namedPool name = (`MemoryPool` name) <$> hookOr 0 (withUtf8 name c_pool)

-- | Host memory.
localPool :: MemoryPool
localPool = unsafePerformIO (namedPool "local")
{-# NOINLINE localPool #-}

-- | Where a device keeps free blocks for reuse. Reports show these as cached.
nurseryOf :: MemoryPool -> IO MemoryPool
nurseryOf device = namedPool (poolText device ++ "/nursery")

-- | A block of so many bytes enters the pool, from this call site. In a wrapper,
-- use 'GHC.Stack.withFrozenCallStack' to name the wrapper's caller instead.
recordAlloc :: HasCallStack => MemoryPool -> Ptr a -> Int -> IO ()
recordAlloc = watchedAlloc callStack unlabelled
{-# INLINE recordAlloc #-}

-- | 'recordAlloc' with a label.
recordAllocAs :: HasCallStack => Label -> MemoryPool -> Ptr a -> Int -> IO ()
recordAllocAs = watchedAlloc callStack
{-# INLINE recordAllocAs #-}

watchedAlloc :: CallStack -> Label -> MemoryPool -> Ptr a -> Int -> IO ()
watchedAlloc stack name pool ptr bytes = allocFrom stack name pool ptr bytes >> checkWatermarksOf (poolHandle pool)
{-# INLINE watchedAlloc #-}

allocFrom :: CallStack -> Label -> MemoryPool -> Ptr a -> Int -> IO ()
allocFrom stack name pool ptr bytes = hook $ case name of
  Label text key -> do
    site <- siteOf stack
    withThread (c_alloc (poolHandle pool) ptr (fromIntegral bytes) text site key)
{-# INLINE allocFrom #-}

-- | A block leaves the pool. Report a free before making it, or another thread
-- may be given the address and report that first.
recordFree :: MemoryPool -> Ptr a -> IO ()
recordFree pool ptr = hook (c_free (poolHandle pool) ptr)
{-# INLINE recordFree #-}

-- | What became of an evicted block's contents.
data Eviction
  = -- | Its bytes also count as copied from the device.
    CopiedBack
  | -- | It was clean, or its copy is counted elsewhere.
    NotCopied
  deriving (Eq, Show)

-- | A block of so many bytes leaves the pool to make room.
recordEviction :: Eviction -> MemoryPool -> Ptr a -> Int -> IO ()
recordEviction eviction pool ptr bytes =
  hook (c_evict (poolHandle pool) ptr (fromIntegral bytes) (fromBool (eviction == CopiedBack)))
{-# INLINE recordEviction #-}

-- | Counts bytes copied to a device.
recordCopyToDevice :: Int -> IO ()
recordCopyToDevice = memcpy_to_remote

-- | Counts bytes copied from a device, other than by a 'CopiedBack' eviction.
recordCopyFromDevice :: Int -> IO ()
recordCopyFromDevice = memcpy_from_remote

-- | Counts a collection of device memory.
recordDeviceGC :: IO ()
recordDeviceGC = emit_remote_gc

-- | Says how much of a device its driver reports as used, so that reports can
-- show how much is unaccounted.
recordDriverBytes :: MemoryPool -> Int -> IO ()
recordDriverBytes device bytes = hook (c_driverBytes (poolHandle device) (fromIntegral bytes))

-- | Says that so many bytes could not be had. Marks the recording and Tracy, and
-- prints who holds the pool to stderr before it returns.
recordOutOfMemory :: MemoryPool -> Int -> IO ()
recordOutOfMemory pool bytes = hook (withUtf8 (poolText pool) (`c_outOfMemory` fromIntegral bytes))

-- | Every block leaves the pool, as when an arena is dropped.
clearPool :: MemoryPool -> IO ()
clearPool pool = hook (c_clear (poolHandle pool))

-- | Every block that begins in so many bytes from an address leaves the pool, as
-- when an arena is rewound. Gives how many there were.
recordFreeRange :: MemoryPool -> Ptr a -> Int -> IO Int
recordFreeRange pool start bytes = hookOr 0 (fromIntegral <$> c_freeRange (poolHandle pool) start (fromIntegral bytes))

-- | The pool's peak becomes its live bytes.
resetPeak :: MemoryPool -> IO ()
resetPeak pool = hook (c_resetPeak (poolHandle pool))

foreign import ccall unsafe "accmon_pool" c_pool :: CString -> IO Word32
foreign import ccall unsafe "accmon_hs_pool_alloc"
  c_alloc :: Word32 -> Ptr a -> Int64 -> Word32 -> Word32 -> Word64 -> ThreadId# -> IO ()
foreign import ccall unsafe "accmon_pool_free" c_free :: Word32 -> Ptr a -> IO ()
foreign import ccall unsafe "accmon_pool_evict" c_evict :: Word32 -> Ptr a -> Int64 -> CBool -> IO ()
foreign import ccall unsafe "accmon_pool_set_driver_bytes" c_driverBytes :: Word32 -> Int64 -> IO ()
foreign import ccall safe "accmon_out_of_memory" c_outOfMemory :: CString -> Int64 -> IO ()
foreign import ccall safe "accmon_pool_clear" c_clear :: Word32 -> IO ()
foreign import ccall safe "accmon_pool_free_range" c_freeRange :: Word32 -> Ptr a -> Int64 -> IO Word64
foreign import ccall unsafe "accmon_pool_reset_peak" c_resetPeak :: Word32 -> IO ()
