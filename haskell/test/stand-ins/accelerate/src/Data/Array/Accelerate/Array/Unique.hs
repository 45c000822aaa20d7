module Data.Array.Accelerate.Array.Unique (UniqueArray (..), adopt) where

import Control.Concurrent.Unique (Unique, newUnique)
import Data.Array.Accelerate.Lifetime (Lifetime, newLifetime)
import Foreign (ForeignPtr)

data UniqueArray e = UniqueArray {uniqueArrayId :: Unique, payload :: Lifetime (ForeignPtr e)}

adopt :: ForeignPtr e -> IO (UniqueArray e)
adopt memory = do
  identity <- newUnique
  UniqueArray identity <$> newLifetime memory
