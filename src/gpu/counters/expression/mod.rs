//! The syntax of a set of counters.
//!
//! ```text
//! set     = [item {"," item} [","]]
//! item    = [name "="] sum
//! sum     = product {("+" | "-") product}
//! product = factor {("*" | "/") factor}
//! factor  = number | name | "-" factor | "(" sum ")" | function "(" sum {"," sum} ")"
//! ```

#[cfg(test)]
mod tests;

use crate::gpu::{Failure, Problem, Result};

pub const MOST_BYTES: usize = 8192;
pub const MOST_ITEMS: usize = 128;
const MOST_NAME_BYTES: usize = 200;
const MOST_DEPTH: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Min,
    Max,
}

impl Operator {
    pub fn apply(self, left: f64, right: f64) -> f64 {
        match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
            Self::Min => left.min(right),
            Self::Max => left.max(right),
        }
    }
}

/// One step of an expression in postfix order. `N` is a name, or what it has been resolved to.
#[derive(Clone, Debug, PartialEq)]
pub enum ExpressionStep<N> {
    Number(f64),
    Name(N),
    Binary(Operator),
    Negate,
    Rate,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NameAt<'a> {
    pub text: &'a str,
    pub offset: usize,
}

#[derive(Debug)]
pub struct SetItem<'a> {
    /// What is before the `=`, or else the whole expression.
    pub name: NameAt<'a>,
    pub is_definition: bool,
    pub steps: Vec<ExpressionStep<NameAt<'a>>>,
}

pub fn parse_set(text: &str) -> Result<Vec<SetItem<'_>>> {
    if text.len() > MOST_BYTES {
        let message = format!("a set is at most {MOST_BYTES} bytes long");
        return Err(Failure::new(Problem::OverLimit, message));
    }
    let mut parser = Parser {
        text,
        at: 0,
        steps: Vec::new(),
    };
    let mut items = Vec::new();
    while !parser.rest().is_empty() {
        if items.len() == MOST_ITEMS {
            return Err(parser.over_limit("a set has at most", MOST_ITEMS, "counters"));
        }
        items.push(parser.item()?);
        if !parser.eat(',') && !parser.rest().is_empty() {
            return Err(parser.mistake("expected an operator or a comma"));
        }
    }
    Ok(items)
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    steps: Vec<ExpressionStep<NameAt<'a>>>,
}

impl<'a> Parser<'a> {
    /// Skips spaces, and gives what is left.
    fn rest(&mut self) -> &'a str {
        let rest =
            self.text[self.at..].trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        self.at = self.text.len() - rest.len();
        rest
    }

    fn eat(&mut self, symbol: char) -> bool {
        let found = self.rest().starts_with(symbol);
        self.at += usize::from(found);
        found
    }

    fn expect(&mut self, symbol: char, otherwise: &'static str) -> Result<()> {
        if self.eat(symbol) {
            Ok(())
        } else {
            Err(self.mistake(otherwise))
        }
    }

    fn mistake(&self, message: &'static str) -> Failure {
        Failure::plain(Problem::BadExpression, message).pointing_at(self.text, self.at)
    }

    fn over_limit(&self, subject: &str, most: usize, things: &str) -> Failure {
        Failure::new(Problem::OverLimit, format!("{subject} {most} {things}"))
            .pointing_at(self.text, self.at)
    }

    fn name(&mut self) -> Result<Option<NameAt<'a>>> {
        let rest = self.rest();
        if !rest.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
            return Ok(None);
        }
        let length = word_length(rest);
        if length > MOST_NAME_BYTES {
            return Err(self.over_limit("a name has at most", MOST_NAME_BYTES, "characters"));
        }
        let offset = self.at;
        self.at += length;
        Ok(Some(NameAt {
            text: &rest[..length],
            offset,
        }))
    }

    fn item(&mut self) -> Result<SetItem<'a>> {
        let offset = self.at;
        let defined = self.name()?.filter(|_| self.eat('='));
        if defined.is_none() {
            self.at = offset;
        }
        self.sum(0)?;
        let text = self.text[offset..self.at].trim_end();
        Ok(SetItem {
            name: defined.unwrap_or(NameAt { text, offset }),
            is_definition: defined.is_some(),
            steps: std::mem::take(&mut self.steps),
        })
    }

    fn operator(&mut self, choices: [(char, Operator); 2]) -> Option<Operator> {
        (choices.into_iter().find(|&(symbol, _)| self.eat(symbol))).map(|(_, operator)| operator)
    }

    fn sum(&mut self, depth: usize) -> Result<()> {
        self.product(depth)?;
        while let Some(operator) = self.operator([('+', Operator::Add), ('-', Operator::Subtract)])
        {
            self.product(depth)?;
            self.steps.push(ExpressionStep::Binary(operator));
        }
        Ok(())
    }

    fn product(&mut self, depth: usize) -> Result<()> {
        self.factor(depth)?;
        while let Some(operator) =
            self.operator([('*', Operator::Multiply), ('/', Operator::Divide)])
        {
            self.factor(depth)?;
            self.steps.push(ExpressionStep::Binary(operator));
        }
        Ok(())
    }

    fn factor(&mut self, depth: usize) -> Result<()> {
        if depth > MOST_DEPTH {
            return Err(self.over_limit("an expression nests at most", MOST_DEPTH, "deep"));
        }
        let step = if self.eat('-') {
            self.factor(depth + 1)?;
            ExpressionStep::Negate
        } else if self.eat('(') {
            self.sum(depth + 1)?;
            return self.expect(')', "expected an operator or )");
        } else if let Some(name) = self.name()? {
            if self.eat('(') {
                self.call(name, depth + 1)?
            } else {
                ExpressionStep::Name(name)
            }
        } else {
            ExpressionStep::Number(self.number()?)
        };
        self.steps.push(step);
        Ok(())
    }

    fn call(&mut self, function: NameAt, depth: usize) -> Result<ExpressionStep<NameAt<'a>>> {
        let step = match function.text.to_ascii_lowercase().as_str() {
            "rate" => ExpressionStep::Rate,
            "min" => ExpressionStep::Binary(Operator::Min),
            "max" => ExpressionStep::Binary(Operator::Max),
            _ => {
                self.at = function.offset;
                return Err(self.mistake("the functions are rate, min and max"));
            }
        };
        self.sum(depth)?;
        if step != ExpressionStep::Rate {
            self.expect(',', "expected a comma and a second argument")?;
            self.sum(depth)?;
        }
        self.expect(')', "expected an operator or )")?;
        Ok(step)
    }

    fn number(&mut self) -> Result<f64> {
        let rest = self.rest();
        let mut length = word_length(rest);
        if length == 0 {
            return Err(self.mistake("expected a counter, a number or ("));
        }
        if rest[..length].ends_with(['e', 'E']) && rest[length..].starts_with(['+', '-']) {
            length += 1 + word_length(&rest[length + 1..]);
        }
        let number = rest[..length].replace('_', "").parse::<f64>().ok();
        let number = (number.filter(|number| number.is_finite()))
            .ok_or_else(|| self.mistake("expected a number such as 1024, 0.5 or 1e9"))?;
        self.at += length;
        Ok(number)
    }
}

fn word_length(text: &str) -> usize {
    let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.".contains(byte);
    text.bytes().take_while(is_part).count()
}
