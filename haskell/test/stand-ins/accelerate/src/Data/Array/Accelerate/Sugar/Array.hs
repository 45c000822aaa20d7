{-# LANGUAGE ScopedTypeVariables #-}
{-# LANGUAGE TypeApplications #-}
{-# LANGUAGE AllowAmbiguousTypes #-}
{-# LANGUAGE TypeFamilies #-}

module Data.Array.Accelerate.Sugar.Array where

import Data.Array.Accelerate.Array.Data (ArrayData, newArrayData, onHost)
import Data.Array.Accelerate.Representation.Type (TupR (..))
import Data.Array.Accelerate.Type (ScalarType (..), float)
import Data.Bifunctor (bimap)
import Data.Proxy (Proxy (..))
import System.IO.Unsafe (unsafePerformIO)

-- Of so many floats.
data Array = Array {extent :: !Int, arrayData :: !(ArrayData Float)}

class Arrays a where
  type ArraysR a
  arraysR :: TupR Proxy (ArraysR a)
  fromArr :: a -> ArraysR a
  toArr :: ArraysR a -> a

instance Arrays Array where
  type ArraysR Array = Array
  arraysR = TupRsingle Proxy
  fromArr = id
  toArr = id

instance (Arrays a, Arrays b) => Arrays (a, b) where
  type ArraysR (a, b) = (ArraysR a, ArraysR b)
  arraysR = TupRpair (arraysR @a) (arraysR @b)
  fromArr = bimap fromArr fromArr
  toArr = bimap toArr toArr

allocateArray :: Integral n => n -> IO Array
allocateArray n = Array (fromIntegral n) <$> newArrayData (TupRsingle (SingleScalarType float)) (fromIntegral n)

fromFunctionM :: Integral n => n -> (n -> IO Float) -> IO Array
fromFunctionM n element = do
  array <- allocateArray n
  array <$ (element 0 >> onHost (arrayData array))

fromFunction :: Integral n => n -> (n -> Float) -> Array
fromFunction n element = unsafePerformIO (fromFunctionM n (\index -> pure $! element index))

fromList :: forall n. (Integral n) => n -> [Float] -> Array
fromList n elements = fromFunction n (const (sum elements))
