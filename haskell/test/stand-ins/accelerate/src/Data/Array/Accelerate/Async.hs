module Data.Array.Accelerate.Async (Async, async, wait) where

import Control.Concurrent
import Control.Exception (SomeException, throwIO, try)

newtype Async a = Async (MVar (Either SomeException a))

async :: IO a -> IO (Async a)
async = asyncUsing forkIO

asyncUsing :: (IO () -> IO ThreadId) -> IO a -> IO (Async a)
asyncUsing start work = do
  outcome <- newEmptyMVar
  Async outcome <$ start (putMVar outcome =<< try work)

wait :: Async a -> IO a
wait (Async outcome) = readMVar outcome >>= either throwIO pure
