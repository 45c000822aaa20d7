module Data.Array.Accelerate.LLVM.Native.Execute.Scheduler (Workers, Job (..), hire, schedule) where

import Control.Concurrent
import Control.Monad (forever, join)

newtype Workers = Workers (Chan (IO ()))

data Job = Job {jobTasks :: [IO ()], jobDone :: Maybe (IO ())}

hire :: IO Workers
hire = do
  queue <- newChan
  Workers queue <$ forkIO (forever (join (readChan queue)))

schedule :: Workers -> Job -> IO ()
schedule (Workers queue) job = writeList2Chan queue (jobTasks job ++ maybe [] pure (jobDone job))
