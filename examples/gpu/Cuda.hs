-- | The little of CUDA's driver API that the example needs. The driver is loaded
-- at run time, so building needs no SDK.
module Cuda
  ( Stream
  , Function
  , initialise
  , loadFunction
  , newStream
  , synchronise
  , deviceMalloc
  , deviceFree
  , upload
  , download
  ) where

import Control.Monad (when)
import Data.Maybe (fromMaybe)
import Foreign
import Foreign.C
import System.Environment (lookupEnv)
import System.IO.Unsafe (unsafePerformIO)
import System.Posix.DynamicLinker

type Stream = Ptr ()
type Function = Ptr ()

-- | On 64-bit Linux, pointers and integers are passed alike, and spare arguments are ignored.
type Call = WordPtr -> WordPtr -> WordPtr -> WordPtr -> IO CInt

foreign import ccall "dynamic" fromAddress :: FunPtr Call -> Call

driver :: DL
driver = unsafePerformIO $ do
  path <- fromMaybe "libcuda.so.1" <$> lookupEnv "ACCMON_CUDA_LIBRARY"
  dlopen path [RTLD_NOW]
{-# NOINLINE driver #-}

call :: String -> [WordPtr] -> IO ()
call name arguments = do
  function <- fromAddress <$> dlsym driver name
  let argument index = (arguments ++ repeat 0) !! index
  status <- function (argument 0) (argument 1) (argument 2) (argument 3)
  when (status /= 0) $ ioError (userError (name ++ " returned " ++ show status))

-- | Calls a function whose first argument receives a handle.
create :: String -> [WordPtr] -> IO (Ptr a)
create name arguments = alloca $ \made -> call name (ptrToWordPtr made : arguments) >> peek made

-- | Makes the first device's primary context current on this OS thread.
initialise :: IO ()
initialise = do
  call "cuInit" [0]
  context <- create "cuDevicePrimaryCtxRetain" [0]
  call "cuCtxSetCurrent" [ptrToWordPtr context]

loadFunction :: String -> String -> IO Function
loadFunction ptx name = withCString ptx $ \source -> withCString name $ \symbol -> do
  loaded <- create "cuModuleLoadData" [ptrToWordPtr source]
  create "cuModuleGetFunction" [ptrToWordPtr loaded, ptrToWordPtr symbol]

newStream :: IO Stream
newStream = create "cuStreamCreate" [nonBlocking]
  where
    nonBlocking = 1

synchronise :: IO ()
synchronise = call "cuCtxSynchronize" []

deviceMalloc :: Int -> IO (Ptr a)
deviceMalloc bytes = create "cuMemAlloc_v2" [fromIntegral bytes]

deviceFree :: Ptr a -> IO ()
deviceFree block = call "cuMemFree_v2" [ptrToWordPtr block]

-- | To, from and bytes. Both return when the copy is done.
upload, download :: Stream -> Ptr a -> Ptr a -> Int -> IO ()
upload = copy "cuMemcpyHtoDAsync_v2"
download = copy "cuMemcpyDtoHAsync_v2"

copy :: String -> Stream -> Ptr a -> Ptr a -> Int -> IO ()
copy name stream to from bytes = do
  call name [ptrToWordPtr to, ptrToWordPtr from, fromIntegral bytes, ptrToWordPtr stream]
  call "cuStreamSynchronize" [ptrToWordPtr stream]
