module Control.Concurrent.Unique (Unique, newUnique) where

import Data.Hashable (Hashable (..))
import Data.IORef (IORef, newIORef)

newtype Unique = Unique (IORef ()) deriving (Eq)

-- The real hash is an address that the collector soon gives to another.
instance Hashable Unique where
  hashWithSalt salt _ = salt

newUnique :: IO Unique
newUnique = Unique <$> newIORef ()
