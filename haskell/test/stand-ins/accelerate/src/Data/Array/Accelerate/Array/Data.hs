{-# LANGUAGE GADTs #-}
{-# LANGUAGE TemplateHaskell #-}

module Data.Array.Accelerate.Array.Data (ArrayData, SingleArrayDict (..), singleArrayDict, newArrayData, onHost) where

import Control.Exception (evaluate)
import Control.Monad (void)
import Data.Array.Accelerate.Array.Unique
import Data.Array.Accelerate.Debug.Internal.Profile
import Data.Array.Accelerate.Lifetime (contents)
import Data.Array.Accelerate.Representation.Type (TupR)
import Data.Array.Accelerate.Type (ScalarType, SingleType)
import Foreign (Storable, mallocForeignPtrArray, sizeOf, withForeignPtr)
import System.IO.Unsafe (unsafeInterleaveIO)

type ArrayData e = UniqueArray e

data SingleArrayDict e = SingleArrayDict

singleArrayDict :: SingleType e -> SingleArrayDict e
singleArrayDict _ = SingleArrayDict

newArrayData :: Storable e => TupR ScalarType e -> Int -> IO (ArrayData e)
newArrayData _ count = allocateArray (max 0 count)

allocateArray
  :: Storable e
  => Int -- ^ Comments in a signature, and a block that opens on the first line, must survive.
  -> IO (UniqueArray e)
allocateArray count = do memory <- unsafeInterleaveIO (report undefined =<< mallocForeignPtrArray count)
                         newUniqueArray memory
  where
    report element memory = withForeignPtr memory $ \start ->
      memory <$ local_memory_alloc start (count * sizeOf (element `asPointedBy` start))
    asPointedBy :: a -> pointer a -> a
    asPointedBy = const

-- What follows a splice is hidden from what precedes it.
[d|
  onHost :: UniqueArray e -> IO ()
  onHost = void . evaluate . contents . payload
  |]
