//! Edits to one Haskell module. Each finds its place by names alone, and fails if it cannot.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use super::tokens::{Token, tokens};

/// What a wrapped function's own definition is called.
const STOCK: &str = "'stock";

type Tokens<'a> = [Token<'a>];

pub struct Editor<'a> {
    file: &'a str,
    source: &'a str,
    tokens: Vec<Token<'a>>,
    edits: Vec<(Range<usize>, String)>,
    pragmas: String,
    stock_signatures: String,
    last_wrapped: Option<Token<'a>>,
}

impl<'a> Editor<'a> {
    pub fn new(file: &'a str, source: &'a str) -> Self {
        Self {
            file,
            source,
            tokens: tokens(source),
            edits: Vec::new(),
            pragmas: String::new(),
            stock_signatures: String::new(),
            last_wrapped: None,
        }
    }

    pub fn module_name(&self) -> Option<&'a str> {
        match self.tokens.as_slice() {
            [keyword, name, ..] if keyword.text == "module" => Some(name.text),
            _ => None,
        }
    }

    /// The names in the export list.
    pub fn exports(&self) -> impl Iterator<Item = &'a str> {
        let header = self
            .tokens
            .iter()
            .skip(2)
            .take_while(|token| token.text != "where");
        header
            .map(|token| token.text)
            .filter(|text| !"(,)".contains(text))
    }

    pub fn texts(&self) -> impl Iterator<Item = &'a str> {
        self.tokens.iter().map(|token| token.text)
    }

    fn declarations(&self) -> impl Iterator<Item = &Tokens<'a>> {
        self.tokens.chunk_by(|_, next| !next.is_at_margin)
    }

    fn signature(&self, name: &str) -> Result<Vec<Token<'a>>> {
        let found = self
            .declarations()
            .find(|it| it[0].text == name && is_signature(it));
        Ok(found
            .with_context(|| format!("it has no function `{name}`"))?
            .to_vec())
    }

    fn equations(&self, name: &str) -> Vec<Token<'a>> {
        let equations = self
            .declarations()
            .filter(|it| it[0].text == name && !is_signature(it));
        equations.flatten().copied().collect()
    }

    fn insert(&mut self, at: usize, text: impl Into<String>) {
        self.edits.push((at..at, text.into()));
    }

    /// `shape` has a word for each argument and for the result: how its type begins, or `_`.
    pub fn expect(&self, name: &str, shape: &str) -> Result<()> {
        let signature = self.signature(name)?;
        let found = heads(&signature[type_start(&signature)..]);
        let wanted: Vec<_> = shape.split(' ').collect();
        let agree = |(wanted, found): (&&str, &&str)| *wanted == "_" || wanted == found;
        ensure!(
            wanted.len() == found.len() && wanted.iter().zip(&found).all(agree),
            "`{name}` has another type: `{}`",
            spell(&signature[2..])
        );
        Ok(())
    }

    /// The wrapper names this type variable.
    pub fn expect_first_variable(&self, name: &str, variable: &str) -> Result<()> {
        let signature = self.signature(name)?;
        let begins = signature.iter().skip(2).take(2).map(|token| token.text);
        ensure!(
            begins.eq(["forall", variable]),
            "the type of `{name}` does not begin with `forall {variable}`"
        );
        Ok(())
    }

    pub fn expect_use(&self, function: &str, name: &str) -> Result<()> {
        let is_used = self
            .equations(function)
            .iter()
            .any(|token| token.text == name);
        ensure!(is_used, "`{function}` does not call `{name}`");
        Ok(())
    }

    /// Renames a function to `NAME'stock`, and leaves its name and signature to a wrapper.
    pub fn wrap(&mut self, name: &str, shape: &str) -> Result<()> {
        self.wrap_shadowing(name, shape, &[])
    }

    /// Like [`Self::wrap`], and gives the function leading parameters, as names and types, which
    /// hide the functions of those names that it calls.
    pub fn wrap_shadowing(
        &mut self,
        name: &str,
        shape: &str,
        parameters: &[(&str, &str)],
    ) -> Result<()> {
        self.expect(name, shape)?;
        let (signature, equations) = (self.signature(name)?, self.equations(name));
        ensure!(
            !equations.is_empty(),
            "`{name}` has no equations that begin with its name"
        );
        let (mut head, mut types) = (STOCK.to_owned(), String::new());
        for (parameter, its_type) in parameters {
            head += &format!(" {parameter}");
            types += &format!("({its_type}) -> ");
        }
        for first in equations.iter().filter(|token| token.is_at_margin) {
            self.insert(first.end(), &head);
            self.indent_after(first, head.len());
        }
        let (context, rest) = signature.split_at(type_start(&signature));
        self.stock_signatures += &format!(
            "{name}{STOCK} {} {types}{}\n",
            spell(&context[1..]),
            spell(rest)
        );
        if self
            .last_wrapped
            .is_none_or(|last| last.start < signature[0].start)
        {
            self.last_wrapped = Some(signature[0]);
        }
        Ok(())
    }

    /// Moves the later lines of the declaration that `first` begins, pragmas too, so that its layout
    /// stays as it was when the first line grows.
    fn indent_after(&mut self, first: &Token, columns: usize) {
        let is_next = |token: &&Token| token.is_at_margin && token.start > first.start;
        let end = (self.tokens.iter().find(is_next)).map_or(self.source.len(), |next| next.start);
        let mut start = first.start;
        for line in self.source[start..end].split_inclusive('\n') {
            let indent = line.len() - line.trim_start_matches([' ', '\t']).len();
            if indent > 0 {
                self.insert(start + indent, " ".repeat(columns));
            }
            start += line.len();
        }
    }

    /// Gives a function that has constraints `HasCallStack` too, unless it has it.
    pub fn pass_call_stack(&mut self, name: &str) -> Result<()> {
        let signature = self.signature(name)?;
        if signature.iter().any(|token| token.name() == "HasCallStack") {
            return Ok(());
        }
        let quantified = signature.get(2).is_some_and(|token| token.text == "forall");
        let dot = signature.iter().position(|token| token.text == ".");
        let first = dot.filter(|_| quantified).map_or(2, |dot| dot + 1);
        let Some([context @ .., arrow]) = signature.get(first..type_start(&signature)) else {
            bail!("`{name}` has no constraints");
        };
        match context {
            [open, ..] if open.text == "(" => self.insert(open.end(), "Accmon.HasCallStack, "),
            _ => {
                self.insert(signature[first].start, "(Accmon.HasCallStack, ");
                self.insert(arrow.start, ") ");
            }
        }
        Ok(())
    }

    /// Replaces the one use of `callee` that `function` makes after it first mentions `anchor`.
    pub fn redirect(
        &mut self,
        function: &str,
        anchor: &str,
        callee: &str,
        replacement: &str,
    ) -> Result<()> {
        let equations = self.equations(function);
        let after = equations.iter().skip_while(|token| token.name() != anchor);
        let uses: Vec<_> = after.filter(|token| token.name() == callee).collect();
        let [only] = uses[..] else {
            bail!("`{function}` does not call `{callee}` exactly once after `{anchor}`");
        };
        self.edits
            .push((only.start..only.end(), replacement.into()));
        Ok(())
    }

    /// Replaces every use of an imported name.
    pub fn rename(&mut self, name: &str, replacement: &str) -> Result<()> {
        let uses: Vec<_> = (self.declarations())
            .filter(|declaration| declaration[0].text != "import")
            .flatten()
            .filter(|token| token.text == name)
            .map(|token| (token.start..token.end(), replacement.into()))
            .collect();
        ensure!(!uses.is_empty(), "it does not use `{name}`");
        self.edits.extend(uses);
        Ok(())
    }

    pub fn add_superclass(&mut self, class: &str, superclass: &str) -> Result<()> {
        let found = self
            .declarations()
            .find_map(|declaration| match declaration {
                [keyword, name, variable, ..] if keyword.text == "class" && name.text == class => {
                    Some((name.start, variable.text))
                }
                _ => None,
            });
        let (at, variable) = found.with_context(|| format!("it has no plain class `{class}`"))?;
        self.insert(at, format!("{superclass} {variable} => "));
        Ok(())
    }

    pub fn add_exports(&mut self, names: &str) {
        if let Some(open) = self.tokens.get(2).filter(|token| token.text == "(") {
            self.insert(open.end(), format!("{names}, "));
        }
    }

    /// Replaces the declaration that has a string which ends in `ending`.
    pub fn replace_declaration(&mut self, ending: &str, replacement: &str) -> Result<()> {
        let mentions = |token: &Token| {
            token
                .text
                .strip_suffix('"')
                .is_some_and(|text| text.ends_with(ending))
        };
        let found = self
            .declarations()
            .find(|declaration| declaration.iter().any(mentions));
        let declaration = found.with_context(|| format!("it does not mention {ending}"))?;
        let range = declaration[0].start..declaration[declaration.len() - 1].end();
        self.edits.push((range, replacement.into()));
        Ok(())
    }

    /// Adds pragmas, imports and definitions; a blank line ends the first two. The definitions go
    /// beside the last wrapped function, since a splice hides what follows it from what precedes it.
    pub fn add(&mut self, wrappers: &str) -> Result<()> {
        let (header, definitions) = match wrappers.split_once("\n\n") {
            Some(parts) if wrappers.starts_with("import") || wrappers.starts_with("{-#") => parts,
            _ => ("", wrappers),
        };
        let (pragmas, imports) = header.split_at(header.find("import").unwrap_or(header.len()));
        self.pragmas += pragmas;
        let import = self
            .tokens
            .iter()
            .find(|token| token.is_at_margin && token.text == "import");
        self.insert_lines(*import.context("it has no imports")?, imports);
        if let Some(place) = self.last_wrapped {
            let signatures = std::mem::take(&mut self.stock_signatures);
            self.insert_lines(place, &(signatures + definitions));
        }
        Ok(())
    }

    /// GHC's messages then name the user's own lines rightly, and say which are ours.
    fn insert_lines(&mut self, before: Token, lines: &str) {
        let ours = line_pragma(1, &format!("{} (as wrapped by accmon init)", self.file));
        self.insert(
            before.start,
            format!("{ours}{lines}\n{}", line_pragma(before.line, self.file)),
        );
    }

    pub fn finish(mut self) -> String {
        let mut output = String::new();
        if !self.edits.is_empty() {
            // Wrapping leaves shadowed and unused names.
            output = self.pragmas + "{-# OPTIONS_GHC -w #-}\n";
        }
        output += &line_pragma(1, self.file);
        self.edits
            .sort_by_key(|(range, _)| (range.start, range.end));
        let mut copied = 0;
        for (range, text) in &self.edits {
            output += &self.source[copied..range.start];
            output += text;
            copied = range.end;
        }
        output + &self.source[copied..]
    }
}

pub fn line_pragma(line: usize, file: &str) -> String {
    let file = file.replace('\\', "\\\\").replace('"', "\\\"");
    format!("{{-# LINE {line} \"{file}\" #-}}\n")
}

fn is_signature(declaration: &Tokens) -> bool {
    declaration.get(1).is_some_and(|token| token.text == "::")
}

/// The indices of the tokens that no bracket encloses, and of the outermost opening brackets.
fn outermost<'t>(tokens: &'t Tokens) -> impl Iterator<Item = usize> + 't {
    let mut depth = 0;
    (0..tokens.len()).filter(move |&index| {
        let is_outermost = depth == 0;
        match tokens[index].text {
            "(" | "[" => depth += 1,
            ")" | "]" => depth -= 1,
            _ => {}
        }
        is_outermost
    })
}

/// Where a signature's first argument is, after any `forall` and constraints.
fn type_start(signature: &Tokens) -> usize {
    let ends_prefix = |&index: &usize| matches!(signature[index].text, "::" | "." | "=>");
    outermost(signature)
        .filter(ends_prefix)
        .last()
        .map_or(0, |index| index + 1)
}

fn heads<'a>(function_type: &Tokens<'a>) -> Vec<&'a str> {
    outermost(function_type)
        .filter(|&index| index == 0 || function_type[index - 1].text == "->")
        .map(|index| function_type[index].name())
        .collect()
}

/// On one line, without comments.
fn spell(tokens: &Tokens) -> String {
    let runs = tokens.chunk_by(|one, next| one.end() == next.start);
    let words: Vec<String> = runs
        .map(|run| run.iter().map(|token| token.text).collect())
        .collect();
    words.join(" ")
}
