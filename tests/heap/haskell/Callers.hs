-- | Known callers of malloc, each with a size of its own, while another thread keeps collecting.
module Callers (main, alpha, beta, gamma, viaSafe, viaUnsafe, viaCallback, deep) where

import Control.Concurrent
import Control.Monad
import Data.IORef
import Foreign (FunPtr, Ptr, castPtr, poke)
import Foreign.C.Types
import System.Environment (getArgs)
import System.Mem (performMinorGC)

foreign import ccall safe "patient_malloc" safeMalloc :: CSize -> IO (Ptr ())

foreign import ccall unsafe "plain_malloc" unsafeMalloc :: CSize -> IO (Ptr ())

foreign import ccall safe "malloc_after" mallocAfter :: FunPtr (IO ()) -> CSize -> IO (Ptr ())

foreign import ccall "wrapper" callback :: IO () -> IO (FunPtr (IO ()))

-- Each does something after its call, since a tail call leaves no frame.
viaSafe, viaUnsafe :: CSize -> IO ()
viaSafe size = safeMalloc (size + 1) >>= \block -> poke (castPtr block) 'a'
{-# NOINLINE viaSafe #-}
viaUnsafe size = unsafeMalloc (size + 2) >>= \block -> poke (castPtr block) 'b'
{-# NOINLINE viaUnsafe #-}

-- | The stack moves during the call, even with no other thread.
viaCallback :: FunPtr (IO ()) -> CSize -> IO ()
viaCallback collect size = mallocAfter collect (size + 3) >>= \block -> poke (castPtr block) 'c'
{-# NOINLINE viaCallback #-}

alpha, beta, gamma :: IORef Int -> (CSize -> IO ()) -> IO ()
alpha done allocate = allocate 16 >> writeIORef done 1
{-# NOINLINE alpha #-}
beta done allocate = allocate 32 >> writeIORef done 2
{-# NOINLINE beta #-}
gamma done allocate = deep done 100 (allocate 48) >> writeIORef done 3
{-# NOINLINE gamma #-}

-- | Enough frames to spill from a new thread's first chunk of stack.
deep :: IORef Int -> Int -> IO () -> IO ()
deep _ 0 action = action
deep done n action = deep done (n - 1) action >> writeIORef done n
{-# NOINLINE deep #-}

-- | Each of the nine pairs runs in ten threads; those with a callback run once in each.
main :: IO ()
main = do
  [rounds] <- map read <$> getArgs
  done <- newIORef 0
  collect <- callback performMinorGC
  when rtsSupportsBoundThreads . void . forkIO . forever $ performMinorGC >> threadDelay 50
  let ways = [(rounds, viaSafe), (rounds, viaUnsafe), (1, viaCallback collect)]
  ends <- forM [(caller, way) | caller <- [alpha, beta, gamma], way <- ways, _ <- [1 .. 10 :: Int]] $
    \(caller, (times, allocate)) -> do
      end <- newEmptyMVar
      _ <- forkIO (replicateM_ times (caller done allocate) >> putMVar end ())
      pure end
  mapM_ takeMVar ends
