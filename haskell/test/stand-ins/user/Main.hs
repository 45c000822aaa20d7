{-# LANGUAGE TemplateHaskell #-}

-- The test finds a line's number by the comment at its end.
module Main (main) where

import Accelerate.Monitor (withLabel)
import Control.Concurrent
import Control.Exception (evaluate)
import Control.Monad (forM_, replicateM_, void)
import Data.Array.Accelerate.Array.Data (onHost)
import Data.Array.Accelerate.Array.Remote.Table (seize)
import Data.Array.Accelerate.Array.Unique (newUniqueArray)
import Data.Array.Accelerate.Async (async, wait)
import Data.Array.Accelerate.Debug.Internal (tracyAlloc)
import qualified Data.Array.Accelerate.Interpreter as Interpreter
import qualified Data.Array.Accelerate.LLVM.Native as Native
import qualified Data.Array.Accelerate.LLVM.PTX as PTX
import Data.Array.Accelerate.LLVM.PTX.State (createTarget)
import Data.Array.Accelerate.LLVM.PTX.Target (onCopy, table)
import Data.Array.Accelerate.Sugar.Array
import Data.Array.Accelerate.Trafo.Sharing
import Data.IORef (writeIORef)
import Foreign (Word32, Word64, freeStablePtr, mallocForeignPtrArray, newStablePtr, nullPtr, shiftR)
import Foreign.C (CString, withCString)
import System.Environment (getArgs)
import System.IO.Unsafe (unsafePerformIO)
import System.Mem (performGC)
import System.Timeout (timeout)

touch :: a -> IO ()
touch value = freeStablePtr =<< newStablePtr value

keep :: a -> IO a
keep value = evaluate value >>= \kept -> kept <$ newStablePtr kept

-- Collects an array, and waits for its finalizers.
settle :: IO ()
settle = replicateM_ 3 (performGC >> threadDelay 20000)

onAnotherThread :: IO a -> IO a
onAnotherThread action = newEmptyMVar >>= \done -> forkIO (putMVar done =<< action) >> takeMVar done

host :: IO ()
host = do
  (one, other) <- withLabel "pair" (keep (Interpreter.run (both (from [] 10) (from [] 10)))) -- pair
  onAnotherThread (keep one >> void (keep other))
  _ <- keep (Interpreter.run1 (\input -> from [input] 20) (fromList (30 :: Int) [1])) -- run1
  _ <- keep (Native.runWith Native.defaultTarget (both (from [] 40) (from [] 40))) -- workers
  _ <- keep =<< wait =<< withLabel "later" (Native.run1Async (\input -> from [input] 50) one) -- async
  _ <- keep $(Native.runQ 60) -- splice
  _ <- keep =<< allocateArray (1000000 :: Int)
  late <- withLabel "late" (keep =<< allocateArray (70 :: Int)) -- late
  withLabel "forcer" (onHost (arrayData late))
  _ <- keep =<< wait =<< withLabel "inherited" (async (fromFunctionM (80 :: Int) (const (pure 0)))) -- inherited
  settle
  interrupted

-- A run that an exception interrupts can be resumed, and leaves no scope behind.
interrupted :: IO ()
interrupted = do
  gate <- newEmptyMVar
  let slow = Interpreter.run (from [] (unsafePerformIO (readMVar gate))) -- resumed
  Nothing <- timeout 10000 (evaluate slow)
  putMVar gate 90
  void (keep slow)

foreign import ccall unsafe "accmon_label" labelOf :: CString -> IO Word32

foreign import ccall unsafe "accmon_thread_label" swapThreadLabel :: Word32 -> Word32 -> IO Word64

-- Says whether a tracer would give this label to a copy that is made now.
sayIfUnder :: String -> IO ()
sayIfUnder label = do
  current <- swapThreadLabel 0 0
  _ <- swapThreadLabel (fromIntegral current) (fromIntegral (current `shiftR` 32))
  wanted <- withCString label labelOf
  putStrLn (if fromIntegral current == wanted then "copied under " ++ label else "copied elsewhere")

devices :: IO ()
devices = do
  second <- keep =<< createTarget 1 "Stand-in" 10000
  _ <- keep PTX.defaultTarget
  weights <- onAnotherThread (withLabel "weights" (keep (PTX.run (from [] 1000)))) -- weights
  moments <- keep =<< wait =<< PTX.runAsync (from [] 1000) -- moments
  input <- keep (fromList (1000 :: Int) [1]) -- input
  writeIORef (onCopy PTX.defaultTarget) (sayIfUnder "reader")
  forM_ (concat (replicate 3 [input, weights, moments])) $ \array ->
    withLabel "reader" (keep (PTX.runN (\used -> from [used] 0) array))
  outside <- keep . Array 100 =<< newUniqueArray =<< mallocForeignPtrArray 100
  _ <- evaluate (PTX.runWith second (from [use outside, use weights] 500)) -- second
  settle
  -- The program ends while a finalizer is moving a block to the nursery.
  stalled <- evaluate (PTX.runWith second (from [] 25)) -- stalled
  seize (table second)
  touch stalled
  settle
  withCString "traced" (tracyAlloc nullPtr 123 0)

main :: IO ()
main = do
  [scenario] <- getArgs
  case scenario of
    "host" -> host
    "devices" -> devices
    "full" -> void (evaluate (PTX.run (from [from [] 1500] 1200))) -- full
    _ -> forM_ [1 .. 100] $ \extra -> keep (Interpreter.run (from [] (1000000 + extra `div` 1000))) -- heap
