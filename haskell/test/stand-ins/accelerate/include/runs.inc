-- The functions that both back ends have. Each defines Target, defaultTarget and execute.

runWith :: Arrays a => Target -> Acc a -> a
runWith target = unsafePerformIO . execute target

runAsyncWith :: Arrays a => Target -> Acc a -> IO (Async a)
runAsyncWith target = async . execute target

runNWith :: forall f. Afunction f => Target -> f -> AfunctionR f
runNWith target = applying (unsafePerformIO . execute target) (afunctionRepr @f)

class RunAsync r where
  type Program r
  start :: Target -> Program r -> r

instance RunAsync (IO (Async a)) where
  type Program (IO (Async a)) = Acc a
  start target = async . execute target

instance RunAsync r => RunAsync (a -> r) where
  type Program (a -> r) = Acc a -> Program r
  start target function = start target . function . use

runNAsyncWith :: RunAsync r => Target -> Program r -> r
runNAsyncWith = start

run1 :: Arrays b => (Acc a -> Acc b) -> a -> b
run1 = run1With defaultTarget

run1With :: Arrays b => Target -> (Acc a -> Acc b) -> a -> b
run1With = runNWith

run1Async :: Arrays b => (Acc a -> Acc b) -> a -> IO (Async b)
run1Async = run1AsyncWith defaultTarget

run1AsyncWith :: Arrays b => Target -> (Acc a -> Acc b) -> a -> IO (Async b)
run1AsyncWith = runNAsyncWith

stream :: Arrays b => (Acc a -> Acc b) -> [a] -> [b]
stream = streamWith defaultTarget

streamWith :: Arrays b => Target -> (Acc a -> Acc b) -> [a] -> [b]
streamWith target = map . run1With target
