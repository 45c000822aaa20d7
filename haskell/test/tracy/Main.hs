-- | Emits something of every kind to a Tracy viewer, and prints as JSON how long
-- its zones took. expected.jq holds the capture to it.
module Main (main) where

import Accelerate.Monitor
import Accelerate.Monitor.Profile
import Accelerate.Monitor.Tracy
import Control.Concurrent
import Control.Monad (forM, forM_, join, unless, when, (>=>))
import Data.List (intercalate)
import Foreign
import Foreign.C
import GHC.Clock (getMonotonicTimeNSec)

foreign import ccall unsafe "gettid" osThread :: IO CInt

foreign import ccall safe "usleep" blockOsThread :: CUInt -> IO CInt

main :: IO ()
main = do
  gpu <- namedPool "gpu \955"
  recordAlloc gpu nullPtr 1000
  startup_profiler
  waitUntil viewerAttached
  waitUntil zonesAreOn
  pools gpu
  accelerateCalls
  lengths <- (++) <$> sequence [movedZone, killedZone] <*> overlappingZones
  shutdown_profiler
  emitMessage "after shutdown" >> emitMark "the end" >> emitPlot "typed plot" 2.5
  putStrLn ("{" ++ intercalate "," lengths ++ "}")
  where
    zonesAreOn = emit_zone_begin 0 1 >>= \zone -> (zone /= 0) <$ emit_zone_end zone

waitUntil :: IO Bool -> IO ()
waitUntil condition = condition >>= (`unless` (threadDelay 1000 >> waitUntil condition))

pools :: MemoryPool -> IO ()
pools gpu = do
  forM_ [1 .. 10] $ \n -> recordAlloc gpu (nullPtr `plusPtr` n) 10
  recordFree gpu (nullPtr `plusPtr` 1)
  recordEviction CopiedBack gpu (nullPtr `plusPtr` 2) 10
  recordFree gpu (nullPtr `plusPtr` 99)
  local_memory_alloc (nullPtr `plusPtr` 1) 77
  remote_memory_alloc_nursery (nullPtr `plusPtr` 1) 5

accelerateCalls :: IO ()
accelerateCalls = do
  zone <- counted "File.hs" $ \file fileLength -> counted "function" $ \function functionLength ->
    counted "raw" (alloc_srcloc_name 7 file fileLength function functionLength) >>= (`emit_zone_begin` 1)
  counted "note" (emit_zone_text zone) >> emit_zone_value zone 42 >> emit_zone_color zone 0x123456
  emit_zone_end zone
  site <- counted "File.hs" $ \file fileLength -> counted "inactive" (alloc_srcloc 8 file fileLength)
  emit_zone_begin site 0 >>= emit_zone_end
  emit_zone_begin site 1 >>= \renamed -> counted "renamed" (emit_zone_name renamed) >> emit_zone_end renamed
  counted "counted" $ \text count -> emit_message text count 0 >> emit_message_colour text 5 0xff0000 0
  withCString "literal" $ \text -> emit_message_literal text 0 >> emit_message_literal_colour text 0x00ff00 0
  counted "about" emit_message_appinfo
  withCString "raw plot" (`emit_plot` 1.5)
  withCString "gaps" $ \name -> emit_frame_mark_start name >> emit_frame_mark_end name
  emit_frame_mark nullPtr
  withArray (replicate 16 0) $ \pixels -> emit_frame_image pixels 4 4 0 0
  emit_frame_mark nullPtr
  where
    counted text use = withCStringLen text $ \(bytes, count) -> use bytes (fromIntegral count)

-- | The least and the most that a zone's length can be: the times inside and around it.
bounded :: String -> ((IO () -> IO ()) -> IO ()) -> IO String
bounded name run = do
  inner <- newEmptyMVar
  outer <- timed (run (timed >=> putMVar inner))
  least <- readMVar inner
  pure (show name ++ ":" ++ show [least, outer])
  where
    timed :: IO () -> IO Word64
    timed action = subtract <$> getMonotonicTimeNSec <*> (action >> getMonotonicTimeNSec)

forked :: IO a -> IO (IO a)
forked action = do
  result <- newEmptyMVar
  takeMVar result <$ forkIO (action >>= putMVar result)

-- | Another green thread takes this one's OS thread away into a blocking call.
movedZone :: IO String
movedZone = join . forked . bounded "moved" $ \inside -> withZone "moved" (inside (osThread >>= leave))
  where
    leave first = do
      _ <- forked (blockOsThread 500000)
      threadDelay 50000
      now <- osThread
      when (now == first) (leave first)

killedZone :: IO String
killedZone = bounded "killed" $ \inside -> do
  entered <- newEmptyMVar
  left <- newEmptyMVar
  victim <- forkFinally (withZone "killed" (putMVar entered () >> threadDelay 100000000)) (const (putMVar left ()))
  takeMVar entered >> inside (threadDelay 100000)
  killThread victim >> takeMVar left

overlappingZones :: IO [String]
overlappingZones = do
  results <- forM [("first", 0, 100000), ("second", 50000, 300000)] $ \(name, start, duration) ->
    forked (threadDelay start >> bounded name (\inside -> withZone name (inside (threadDelay duration))))
  sequence results
