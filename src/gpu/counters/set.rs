//! A set of counters, with its names resolved against one device.

use super::back_end::{CounterKind, Pace};
use super::device::{Device, FoundCounter};
use super::expression::{ExpressionStep, MOST_ITEMS, NameAt, SetItem, parse_set};
use crate::gpu::{Failure, Problem, Result};

/// In one counter's expression, once the names of derived counters are replaced by theirs.
const MOST_STEPS: usize = 256;

/// A value that a back end reads.
#[derive(Clone)]
pub struct SetInput {
    pub back_end: usize,
    pub name: String,
    pub pace: Pace,
}

#[derive(Clone)]
pub struct Formula {
    pub name: String,
    pub steps: Vec<ExpressionStep<SetInput>>,
}

impl Formula {
    pub fn inputs(&self) -> impl Iterator<Item = &SetInput> {
        self.steps.iter().filter_map(|step| match step {
            ExpressionStep::Name(input) => Some(input),
            _ => None,
        })
    }

    /// That of its slowest input.
    pub fn pace(&self) -> Pace {
        (self.inputs().map(|input| input.pace).max()).unwrap_or(Pace::Microseconds)
    }
}

pub struct Set {
    pub device: &'static Device,
    pub formulas: Vec<Formula>,
    /// Names that can be checked at the start are left until then.
    defers_checks: bool,
}

impl Set {
    pub fn empty(device: &'static Device) -> Self {
        Self {
            device,
            formulas: Vec::new(),
            defers_checks: false,
        }
    }

    /// For a thread of ours. Listing a profiler's counters begins its set-up, which crashes if the
    /// program exits meanwhile, and only a start holds the exit back.
    pub fn checked_at_start(device: &'static Device) -> Self {
        Self {
            defers_checks: true,
            ..Self::empty(device)
        }
    }

    pub fn compile(device: &'static Device, text: &str) -> Result<Self> {
        let mut set = Self::empty(device);
        for item in parse_set(text)? {
            set.add(text, &item)?;
        }
        Ok(set)
    }

    pub fn formula(&self, name: &str) -> Option<&Formula> {
        let named = |formula: &&Formula| formula.name.eq_ignore_ascii_case(name);
        self.formulas.iter().find(named)
    }

    /// Adds an item that was parsed from `text`.
    pub fn add(&mut self, text: &str, item: &SetItem) -> Result<()> {
        let refuse = |problem, message| {
            Err(Failure::new(problem, message).pointing_at(text, item.name.offset))
        };
        let name = item.name.text;
        if self.formulas.len() == MOST_ITEMS {
            return refuse(
                Problem::OverLimit,
                format!("a set has at most {MOST_ITEMS} counters"),
            );
        }
        if self.formula(name).is_some() {
            return refuse(
                Problem::BadExpression,
                "this counter is in the set already".into(),
            );
        }
        if item.is_definition && self.device.has(name) {
            return refuse(
                Problem::BadExpression,
                format!("{name} is one of the device's counters"),
            );
        }
        let mut formula = Formula {
            name: name.into(),
            steps: Vec::new(),
        };
        let listed = (self.expand(&item.steps, &mut formula.steps))
            .map_err(|(failure, at)| failure.pointing_at(text, at.unwrap_or(item.name.offset)))?;
        if let Some(spelling) = listed.filter(|it| it.eq_ignore_ascii_case(name)) {
            formula.name = spelling.into();
        }
        self.formulas.push(formula);
        Ok(())
    }

    /// Resolves the names in `steps`, and gives the device's own spelling of the last.
    fn expand(
        &self,
        steps: &[ExpressionStep<NameAt>],
        into: &mut Vec<ExpressionStep<SetInput>>,
    ) -> Result<Option<&'static str>, (Failure, Option<usize>)> {
        let mut listed = None;
        for step in steps {
            match *step {
                ExpressionStep::Name(word) => {
                    listed =
                        (self.resolve(word.text, into)).map_err(|it| (it, Some(word.offset)))?;
                }
                ExpressionStep::Number(number) => into.push(ExpressionStep::Number(number)),
                ExpressionStep::Binary(operator) => into.push(ExpressionStep::Binary(operator)),
                ExpressionStep::Negate => into.push(ExpressionStep::Negate),
                ExpressionStep::Rate => into.push(ExpressionStep::Rate),
            }
            if into.len() > MOST_STEPS {
                let message =
                    format!("an expression has at most {MOST_STEPS} operands and operators");
                return Err((Failure::new(Problem::OverLimit, message), None));
            }
        }
        Ok(listed)
    }

    fn resolve(
        &self,
        name: &str,
        into: &mut Vec<ExpressionStep<SetInput>>,
    ) -> Result<Option<&'static str>> {
        if let Some(earlier) = self.formula(name) {
            into.extend_from_slice(&earlier.steps);
            return Ok(None);
        }
        let input = |back_end, name: &str, pace| {
            ExpressionStep::Name(SetInput {
                back_end,
                name: name.into(),
                pace,
            })
        };
        let (counter, back_end) = match self.device.find(name, self.defers_checks)? {
            FoundCounter::Listed(counter, back_end) => (counter, back_end),
            FoundCounter::Provisional(back_end) => {
                into.push(input(back_end, name, Pace::Profiler));
                return Ok(None);
            }
        };
        match counter.kind {
            CounterKind::Level | CounterKind::Total => {
                into.push(input(back_end, counter.name(), counter.pace))
            }
            CounterKind::Constant(value) => into.push(ExpressionStep::Number(value)),
            CounterKind::Derived(definition) => {
                let alone = Self {
                    formulas: Vec::new(),
                    ..*self
                };
                for item in parse_set(definition)? {
                    (alone.expand(&item.steps, into)).map_err(|it| it.0)?;
                }
            }
        }
        Ok(Some(counter.name()))
    }
}
