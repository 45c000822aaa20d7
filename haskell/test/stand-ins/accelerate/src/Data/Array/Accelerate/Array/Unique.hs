module Data.Array.Accelerate.Array.Unique (UniqueArray (..), newUniqueArray) where

import Control.Concurrent.Unique (Unique, newUnique)
import Data.Array.Accelerate.Lifetime (Lifetime, newLifetime)
import Foreign (ForeignPtr)

data UniqueArray e = UniqueArray {uniqueArrayId :: Unique, payload :: Lifetime (ForeignPtr e)}

newUniqueArray :: ForeignPtr e -> IO (UniqueArray e)
newUniqueArray memory = do
  identity <- newUnique
  UniqueArray identity <$> newLifetime memory
