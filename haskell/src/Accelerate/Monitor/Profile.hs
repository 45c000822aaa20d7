{-# LANGUAGE MagicHash #-}
{-# LANGUAGE UnliftedFFITypes #-}

-- | The functions of Accelerate's @Debug.Internal.Profile@, with the same types,
-- and two more.
--
-- Each is an unsafe foreign call that allocates nothing. Blocks are attributed to
-- the calling thread's 'Accelerate.Monitor.withLabel' scope. A pool's name is
-- compared by content and is not kept. Report a free before making it, or
-- another thread may be given the address and report that first.
module Accelerate.Monitor.Profile
  ( -- * Host memory
    local_memory_alloc
  , local_memory_free

    -- * Device memory
  , remote_memory_alloc
  , remote_memory_alloc_keyed
  , remote_memory_free
  , remote_memory_evict
  , remote_memory_evict_no_copy
  , remote_memory_alloc_nursery
  , remote_memory_free_nursery

    -- * Copies and collections
  , memcpy_to_remote
  , memcpy_from_remote
  , emit_remote_gc
  ) where

import Accelerate.Monitor.Internal.Flag (hook)
import Accelerate.Monitor.Internal.Task (withThread)
import Control.Monad (unless)
import Data.Int (Int64)
import Data.Word (Word32, Word64)
import Foreign.C (CString)
import Foreign.Ptr (Ptr)
import GHC.Exts (ThreadId#)

{- HLINT ignore "Use camelCase" -}

-- | A block of so many bytes enters the pool @local@.
local_memory_alloc :: Ptr a -> Int -> IO ()
local_memory_alloc ptr bytes = hook (withThread (c_localAlloc ptr (fromIntegral bytes)))
{-# INLINE local_memory_alloc #-}

-- | A block leaves the pool @local@.
local_memory_free :: Ptr a -> IO ()
local_memory_free ptr = hook (c_localFree ptr)
{-# INLINE local_memory_free #-}

-- | A block enters the named pool.
remote_memory_alloc :: CString -> Ptr a -> Int -> IO ()
remote_memory_alloc pool ptr bytes = hook (withThread (c_remoteAlloc pool ptr (fromIntegral bytes)))
{-# INLINE remote_memory_alloc #-}

-- | 'remote_memory_alloc' with a number other than 0 that identifies the array
-- across evictions, so that reports can tell which arrays thrash.
remote_memory_alloc_keyed :: CString -> Ptr a -> Int -> Word64 -> IO ()
remote_memory_alloc_keyed name ptr bytes key = hook $ do
  pool <- c_pool name
  -- A name that got no handle has been counted as misuse already.
  unless (pool == 0) $ withThread (c_allocFrom pool ptr (fromIntegral bytes) 0 0 key)
{-# INLINE remote_memory_alloc_keyed #-}

-- | A block leaves the named pool.
remote_memory_free :: CString -> Ptr a -> IO ()
remote_memory_free pool ptr = hook (c_remoteFree pool ptr)
{-# INLINE remote_memory_free #-}

-- | A block leaves the named pool. Counts an eviction, and a copy from the device.
remote_memory_evict :: CString -> Ptr a -> Int -> IO ()
remote_memory_evict pool ptr bytes = hook (c_evict pool ptr (fromIntegral bytes))
{-# INLINE remote_memory_evict #-}

-- | 'remote_memory_evict' for a block that is clean, or whose copy is counted elsewhere.
remote_memory_evict_no_copy :: CString -> Ptr a -> Int -> IO ()
remote_memory_evict_no_copy pool ptr bytes = hook (c_evictNoCopy pool ptr (fromIntegral bytes))
{-# INLINE remote_memory_evict_no_copy #-}

-- | A block enters the pool @nursery@.
remote_memory_alloc_nursery :: Ptr a -> Int -> IO ()
remote_memory_alloc_nursery ptr bytes = hook (c_nurseryAlloc ptr (fromIntegral bytes))
{-# INLINE remote_memory_alloc_nursery #-}

-- | A block leaves the pool @nursery@.
remote_memory_free_nursery :: Ptr a -> IO ()
remote_memory_free_nursery ptr = hook (c_nurseryFree ptr)
{-# INLINE remote_memory_free_nursery #-}

-- | Counts bytes copied to a device.
memcpy_to_remote :: Int -> IO ()
memcpy_to_remote bytes = hook (c_copyTo (fromIntegral bytes))
{-# INLINE memcpy_to_remote #-}

-- | Counts bytes copied from a device.
memcpy_from_remote :: Int -> IO ()
memcpy_from_remote bytes = hook (c_copyFrom (fromIntegral bytes))
{-# INLINE memcpy_from_remote #-}

-- | Counts a collection of device memory.
emit_remote_gc :: IO ()
emit_remote_gc = hook c_remoteGc
{-# INLINE emit_remote_gc #-}

foreign import ccall unsafe "accmon_hs_local_alloc" c_localAlloc :: Ptr a -> Int64 -> ThreadId# -> IO ()
foreign import ccall unsafe "accmon_local_memory_free" c_localFree :: Ptr a -> IO ()
foreign import ccall unsafe "accmon_hs_remote_alloc" c_remoteAlloc :: CString -> Ptr a -> Int64 -> ThreadId# -> IO ()
foreign import ccall unsafe "accmon_pool" c_pool :: CString -> IO Word32
foreign import ccall unsafe "accmon_hs_pool_alloc"
  c_allocFrom :: Word32 -> Ptr a -> Int64 -> Word32 -> Word32 -> Word64 -> ThreadId# -> IO ()
foreign import ccall unsafe "accmon_remote_memory_free" c_remoteFree :: CString -> Ptr a -> IO ()
foreign import ccall unsafe "accmon_remote_memory_evict" c_evict :: CString -> Ptr a -> Int64 -> IO ()
foreign import ccall unsafe "accmon_remote_memory_evict_no_copy" c_evictNoCopy :: CString -> Ptr a -> Int64 -> IO ()
foreign import ccall unsafe "accmon_remote_memory_alloc_nursery" c_nurseryAlloc :: Ptr a -> Int64 -> IO ()
foreign import ccall unsafe "accmon_remote_memory_free_nursery" c_nurseryFree :: Ptr a -> IO ()
foreign import ccall unsafe "accmon_memcpy_to_remote" c_copyTo :: Int64 -> IO ()
foreign import ccall unsafe "accmon_memcpy_from_remote" c_copyFrom :: Int64 -> IO ()
foreign import ccall unsafe "accmon_emit_remote_gc" c_remoteGc :: IO ()
