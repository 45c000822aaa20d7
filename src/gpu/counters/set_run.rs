//! One device's set, from a start to a stop. Everything that a read needs is allocated up front.

use super::back_end::{BackEnd, CounterReading, CounterSession, Missing, MissingCause, Pace};
use super::expression::ExpressionStep;
use super::set::{Formula, Set, SetInput};
use crate::gpu::{ExitHook, Failure, Interned, Problem, Result, Sink};
use crate::model::{Anomaly, Event, TextId};
use crate::os::clock;
use crate::os::output::say;

#[derive(Clone, Copy)]
pub struct CounterRecord {
    pub device: Interned,
    pub counter: Interned,
    pub tag: u64,
    pub time: u64,
    pub reading: CounterReading,
    /// Its number within the counter, and the vendor's id for it. `None` for the whole device.
    pub instance: Option<(u32, u64)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RecordPer {
    Counter,
    Instance,
}

/// What the set needs from one back end.
struct BackEndRun {
    back_end: &'static dyn BackEnd,
    counters: Vec<String>,
    is_profiler: bool,
    session: Option<Box<dyn CounterSession>>,
    is_waiting: bool,
    readings: Vec<CounterReading>,
}

/// A source, and a place among its readings.
type ReadingPlace = (usize, usize);

struct CounterOutput {
    name: Interned,
    steps: Vec<ExpressionStep<ReadingPlace>>,
    /// For each `rate` among the steps, the time and value that it last saw.
    previous: Vec<Option<(u64, f64)>>,
    /// What the views were last told, so that a cause is not repeated.
    shown: Option<Result<(), MissingCause>>,
}

pub struct SetRun {
    sink: &'static dyn Sink,
    device: Interned,
    causes: Vec<TextId>,
    sources: Vec<BackEndRun>,
    outputs: Vec<CounterOutput>,
    stack: Vec<CounterReading>,
}

impl SetRun {
    /// Touches no back end: [`Self::start_what_can`] does.
    pub fn new(set: &Set, sink: &'static dyn Sink) -> Result<Self> {
        const NO_ROOM: Failure = Failure::plain(Problem::OverLimit, "no room for more names");
        let intern = |text: &str| {
            Some(sink.intern(text.as_bytes()))
                .filter(|it| it.id != TextId::NONE)
                .ok_or(NO_ROOM)
        };
        let source = |&back_end| BackEndRun {
            back_end,
            counters: Vec::new(),
            is_profiler: false,
            session: None,
            is_waiting: false,
            readings: Vec::new(),
        };
        let most_steps = set.formulas.iter().map(|it| it.steps.len()).max();
        let mut run = Self {
            sink,
            device: intern(set.device.name())?,
            causes: Vec::new(),
            sources: set.device.back_ends.iter().map(source).collect(),
            outputs: Vec::new(),
            stack: Vec::with_capacity(most_steps.unwrap_or(0)),
        };
        for cause in MissingCause::ALL {
            run.causes.push(intern(&cause.text().to_string_lossy())?.id);
        }
        for formula in &set.formulas {
            run.add_output(intern(&formula.name)?, formula);
        }
        Ok(run)
    }

    fn add_output(&mut self, name: Interned, formula: &Formula) {
        let steps = formula.steps.iter().map(|step| match *step {
            ExpressionStep::Name(ref input) => {
                ExpressionStep::Name((input.back_end, self.sources[input.back_end].slot(input)))
            }
            ExpressionStep::Number(number) => ExpressionStep::Number(number),
            ExpressionStep::Binary(operator) => ExpressionStep::Binary(operator),
            ExpressionStep::Negate => ExpressionStep::Negate,
            ExpressionStep::Rate => ExpressionStep::Rate,
        });
        let steps: Vec<_> = steps.collect();
        let rates = steps
            .iter()
            .filter(|&step| *step == ExpressionStep::Rate)
            .count();
        self.outputs.push(CounterOutput {
            name,
            steps,
            previous: vec![None; rates],
            shown: None,
        });
    }

    /// The number of records in a read.
    pub fn width(&self) -> usize {
        self.outputs.len()
    }

    /// The back ends whose runtime has not loaded yet.
    pub fn awaited(&self) -> impl Iterator<Item = &'static dyn BackEnd> {
        (self.sources.iter().filter(|source| source.is_waiting)).map(|source| source.back_end)
    }

    /// Starts the back ends that need not wait any longer. A failure is also told to the views.
    pub fn start_what_can(&mut self, exit: &'static ExitHook) -> Result<()> {
        for (place, source) in self.sources.iter_mut().enumerate() {
            let was_started = source.session.is_some();
            let outcome = source.start_if_due(exit);
            if !was_started && let Some(doubt) = source.session.as_ref().and_then(|it| it.doubt()) {
                say(format_args!("{}: {doubt}", self.device.text));
                self.sink
                    .report_unavailable(self.device.text, "exact hardware counters", &doubt);
            }
            if let Err(failure) = outcome {
                let uses = |step: &ExpressionStep<ReadingPlace>| matches!(step, ExpressionStep::Name((used, _)) if *used == place);
                for output in self.outputs.iter().filter(|it| it.steps.iter().any(uses)) {
                    (self.sink).report_unavailable(self.device.text, output.name.text, &failure);
                }
                return Err(failure.reworded(|it| format!("{}: {it}", self.device.text)));
            }
        }
        Ok(())
    }

    pub fn stop(&mut self) {
        for source in &mut self.sources {
            source.session = None;
        }
    }

    /// Reads every counter, tells the views, and gives each record to `deliver`.
    pub fn read(&mut self, tag: u64, per: RecordPer, deliver: &mut dyn FnMut(CounterRecord)) {
        for source in &mut self.sources {
            if let Some(session) = &mut source.session {
                session.read(&mut source.readings);
            }
        }
        let time = clock::now();
        for output in &mut self.outputs {
            let reading = output.evaluate(&self.sources, time, &mut self.stack);
            let (device, counter) = (self.device, output.name);
            let outcome = reading.map(drop).map_err(|missing| missing.cause);
            let is_news = output.shown.replace(outcome) != Some(outcome);
            match reading {
                Ok(value) => self.sink.report(Event::Sample {
                    device: device.id,
                    counter: counter.id,
                    value,
                }),
                Err(Missing { cause, .. }) if is_news => self.sink.report(Event::Unavailable {
                    device: device.id,
                    what: counter.id,
                    cause: self.causes[cause as usize],
                }),
                Err(_) => {}
            }
            if outcome.is_err_and(MissingCause::is_a_loss) {
                self.sink.count(Anomaly::LostSample, 1);
            }
            let whole = CounterRecord {
                device,
                counter,
                tag,
                time,
                reading,
                instance: None,
            };
            let mut instances = 0;
            if let (RecordPer::Instance, Ok(_), &[ExpressionStep::Name((source, place))]) =
                (per, reading, &output.steps[..])
                && let Some(session) = &self.sources[source].session
            {
                session.instances(place, &mut |id, value| {
                    deliver(CounterRecord {
                        reading: Ok(value),
                        instance: Some((instances, id)),
                        ..whole
                    });
                    instances += 1;
                });
            }
            if instances == 0 {
                deliver(whole);
            }
        }
    }

    /// The records of a read that will not be made.
    pub fn cancelled(&self, tag: u64) -> impl Iterator<Item = CounterRecord> {
        let (device, time) = (self.device, clock::now());
        self.outputs.iter().map(move |output| CounterRecord {
            device,
            counter: output.name,
            tag,
            time,
            reading: Err(MissingCause::Cancelled.into()),
            instance: None,
        })
    }
}

impl BackEndRun {
    fn slot(&mut self, input: &SetInput) -> usize {
        let known = self.counters.iter().position(|name| *name == input.name);
        known.unwrap_or_else(|| {
            self.counters.push(input.name.clone());
            self.readings.push(Err(MissingCause::Waiting.into()));
            self.is_profiler |= input.pace == Pace::Profiler;
            self.is_waiting = true;
            self.counters.len() - 1
        })
    }

    fn start_if_due(&mut self, exit: &'static ExitHook) -> Result<()> {
        if !self.is_waiting {
            return Ok(());
        }
        if self.session.is_none() {
            if !self.back_end.defers_by_itself() && !self.back_end.runtime_is_loaded() {
                return Ok(());
            }
            let names: Vec<_> = self.counters.iter().map(String::as_str).collect();
            let mut started = None;
            let mut start = || started = Some(self.back_end.start(&names));
            if self.is_profiler {
                exit.set_up(|| self.back_end.load());
                exit.set_up(start);
            } else {
                start();
            }
            let Some(session) = started else {
                return Ok(());
            };
            self.session = Some(session?);
        }
        self.is_waiting = self.back_end.defers_by_itself() && !self.back_end.runtime_is_loaded();
        Ok(())
    }
}

impl CounterOutput {
    fn evaluate(
        &mut self,
        sources: &[BackEndRun],
        time: u64,
        stack: &mut Vec<CounterReading>,
    ) -> CounterReading {
        const UNDEFINED: CounterReading = Err(Missing {
            cause: MissingCause::Undefined,
            vendor_code: 0,
        });
        let mut previous = self.previous.iter_mut();
        for step in &self.steps {
            let mut pop = || stack.pop().unwrap_or(UNDEFINED);
            let value = match *step {
                ExpressionStep::Number(number) => Ok(number),
                ExpressionStep::Name((source, slot)) => sources[source].readings[slot],
                ExpressionStep::Negate => pop().map(|value| -value),
                ExpressionStep::Binary(operator) => {
                    let (right, left) = (pop(), pop());
                    left.and_then(|left| Ok(operator.apply(left, right?)))
                }
                ExpressionStep::Rate => {
                    let (value, previous) = (pop(), previous.next());
                    value.and_then(|value| {
                        match previous.and_then(|it| it.replace((time, value))) {
                            Some((then, before)) if time > then => {
                                Ok((value - before) * 1e9 / (time - then) as f64)
                            }
                            _ => Err(MissingCause::TooEarly.into()),
                        }
                    })
                }
            };
            stack.push(value.and_then(|it| if it.is_finite() { Ok(it) } else { UNDEFINED }));
        }
        stack.pop().unwrap_or(UNDEFINED)
    }
}
