//! Telling totals from ratios among rocprofiler's derived counters, by their expressions.

/// How a value changes as counting goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scaling {
    Fixed,
    /// In step with the hardware's counts.
    Accumulates,
    Other,
}

pub enum Definition<'a> {
    Constant,
    Hardware,
    Derived(&'a str),
}

type LookUp<'a, 'text> = &'a dyn Fn(&str) -> Option<Definition<'text>>;

/// Of names and brackets, so that definitions that refer to each other end.
const MOST_DEPTH: u32 = 16;

pub fn scaling_of<'text>(expression: &'text str, look_up: LookUp<'_, 'text>) -> Scaling {
    let mut reader = ExpressionReader {
        rest: expression,
        look_up,
        depth: 0,
    };
    reader.whole().unwrap_or(Scaling::Other)
}

/// A method gives `None` for what it does not understand.
struct ExpressionReader<'a, 'text> {
    rest: &'text str,
    look_up: LookUp<'a, 'text>,
    depth: u32,
}

impl ExpressionReader<'_, '_> {
    fn whole(&mut self) -> Option<Scaling> {
        self.sum().filter(|_| self.rest.trim().is_empty())
    }

    fn take(&mut self, symbol: char) -> bool {
        let rest = self.rest.trim_start().strip_prefix(symbol);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn sum(&mut self) -> Option<Scaling> {
        let mut scaling = self.product()?;
        while self.take('+') || self.take('-') {
            if self.product()? != scaling {
                scaling = Scaling::Other;
            }
        }
        Some(scaling)
    }

    fn product(&mut self) -> Option<Scaling> {
        let mut scaling = self.operand()?;
        loop {
            let divides = self.take('/');
            if !divides && !self.take('*') {
                return Some(scaling);
            }
            scaling = match (scaling, self.operand()?) {
                (left, Scaling::Fixed) => left,
                (Scaling::Fixed, right) if !divides => right,
                _ => Scaling::Other,
            };
        }
    }

    fn operand(&mut self) -> Option<Scaling> {
        (self.depth < MOST_DEPTH).then_some(())?;
        let text = self.rest.trim_start();
        let end = text.find(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '_' | '.'));
        let word;
        (word, self.rest) = text.split_at(end.unwrap_or(text.len()));
        if self.take('(') {
            // Each function, such as `reduce` or `select`, gathers instances of its first argument.
            self.depth += 1;
            let scaling = self.sum()?;
            self.depth -= 1;
            self.rest = self.rest.split_once(')')?.1;
            return Some(scaling);
        }
        if word.parse::<f64>().is_ok() {
            return Some(Scaling::Fixed);
        }
        match (self.look_up)(word)? {
            Definition::Constant => Some(Scaling::Fixed),
            Definition::Hardware => Some(Scaling::Accumulates),
            Definition::Derived(rest) => ExpressionReader {
                rest,
                look_up: self.look_up,
                depth: self.depth + 1,
            }
            .whole(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_linear_in_the_counts_accumulates() {
        let look_up = |name: &str| match name {
            "UNITS" => Some(Definition::Constant),
            "HITS" | "CYCLES" => Some(Definition::Hardware),
            "HITS_sum" => Some(Definition::Derived("reduce(HITS,sum)")),
            "LOOP" => Some(Definition::Derived("LOOP")),
            _ => None,
        };
        for (expression, scaling) in [
            ("HITS_sum", Scaling::Accumulates),
            (
                "((HITS_sum - CYCLES)*32 + 64*HITS_sum)/1024/UNITS",
                Scaling::Accumulates,
            ),
            (
                "reduce(accumulate(HITS, HIGH_RES),sum)",
                Scaling::Accumulates,
            ),
            ("select(HITS, [DIMENSION_XCC=[0]])", Scaling::Accumulates),
            ("UNITS * 4", Scaling::Fixed),
            ("100*HITS_sum/reduce(CYCLES,max)", Scaling::Other),
            ("1/HITS", Scaling::Other),
            ("100 - HITS", Scaling::Other),
            ("UNKNOWN", Scaling::Other),
            ("LOOP", Scaling::Other),
            ("(HITS", Scaling::Other),
        ] {
            assert_eq!(scaling_of(expression, &look_up), scaling, "{expression}");
        }
    }
}
