module Data.Array.Accelerate.Lifetime (Lifetime (..), newLifetime, addFinalizer) where

import Control.Monad (join)
import Data.IORef

data Lifetime a = Lifetime {finalizers :: IORef (IO ()), contents :: a}

newLifetime :: a -> IO (Lifetime a)
newLifetime value = do
  actions <- newIORef (pure ())
  _ <- mkWeakIORef actions (join (readIORef actions))
  pure (Lifetime actions value)

-- The newest runs first.
addFinalizer :: Lifetime a -> IO () -> IO ()
addFinalizer lifetime action = atomicModifyIORef' (finalizers lifetime) (\older -> (action >> older, ()))
