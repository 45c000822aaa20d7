//! GHC's symbols and source spans, as a Haskell programmer would write them.

use super::frame::Author;

/// Our own package, and those that come with GHC and wrap no C library: never the place to look.
const BASIC_PACKAGES: [&str; 15] = [
    "accelerate-monitor",
    "array",
    "base",
    "bytestring",
    "containers",
    "deepseq",
    "exceptions",
    "ghc-bignum",
    "ghc-internal",
    "ghc-prim",
    "integer-gmp",
    "mtl",
    "stm",
    "text",
    "transformers",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HaskellName {
    /// Such as `zlib-0.6.3.0-97jFk`. An executable's own modules have none.
    unit: Option<String>,
    pub module: String,
    name: String,
}

impl HaskellName {
    /// `None` unless the symbol is `[unit_]Module_name[_more]_info` or one of its kin.
    pub fn decode(symbol: &str) -> Option<Self> {
        let stem = (["_info", "_entry", "_slow", "_ret"].iter())
            .find_map(|suffix| symbol.strip_suffix(suffix))?;
        let mut parts = stem.split('_').map(z_decode);
        let (unit, module) = match parts.next()?? {
            main if main == ":Main" => (None, "Main".into()),
            module if is_module(&module) => (None, module),
            unit => (Some(unit), parts.next()??),
        };
        let mut name = parts.next()??;
        // Workers and specialisations are their function.
        while let Some(rest) = name.strip_prefix("$w").or_else(|| name.strip_prefix("$s"))
            && !rest.is_empty()
        {
            name = rest.into();
        }
        is_module(&module).then_some(Self { unit, module, name })
    }

    /// False for the names that GHC makes up, which -fexpose-internal-symbols shows.
    pub fn is_from_source(&self) -> bool {
        !["sat", "lvl", "ds", "io", "$j"].contains(&without_number(&self.name))
    }

    /// Whether the two differ at most in a number, as `main` and its body `main1` do.
    pub fn is_variant_of(&self, other: &Self) -> bool {
        self.module == other.module && without_number(&self.name) == without_number(&other.name)
    }

    pub fn qualified(&self) -> String {
        format!("{}.{}", self.module, self.name)
    }

    /// `projects` are the packages whose source lies around the executable.
    pub fn author(&self, projects: &[String]) -> Author {
        let Some(unit) = &self.unit else {
            return Author::User;
        };
        let is_version = |part: &&str| part.chars().all(|c| c.is_ascii_digit() || c == '.');
        let words: Vec<_> = unit.split('-').take_while(|it| !is_version(it)).collect();
        let package = words.join("-");
        if BASIC_PACKAGES.contains(&&*package) {
            Author::System
        } else if unit.contains("-inplace") && !is_ours(&package) || projects.contains(&package) {
            Author::User
        } else {
            Author::Library
        }
    }
}

/// These are built in place by `accmon init`, and are still not the user's.
fn is_ours(package: &str) -> bool {
    package == "accelerate" || package.starts_with("accelerate-")
}

fn without_number(name: &str) -> &str {
    name.trim_end_matches(|c: char| c.is_ascii_digit())
}

fn is_module(name: &str) -> bool {
    let is_letter = |c: char| c.is_alphanumeric() || "_'".contains(c);
    (name.split('.'))
        .all(|part| part.starts_with(char::is_uppercase) && part.chars().all(is_letter))
}

/// Undoes GHC's Z-encoding.
fn z_decode(encoded: &str) -> Option<String> {
    const LOWER: [&str; 2] = ["zabcdeghilmnpqrstuv", "z&|^$=>#.<-!+'\\/*_%"];
    const UPPER: [&str; 2] = ["ZLRMNC", "Z()[]:"];
    let look_up = |[codes, meanings]: [&str; 2], code| meanings.chars().nth(codes.find(code)?);
    let mut decoded = String::new();
    let mut rest = encoded.chars();
    while let Some(letter) = rest.next() {
        decoded.push(match letter {
            'z' if rest.as_str().starts_with(|c: char| c.is_ascii_digit()) => {
                let (number, after) = rest.as_str().split_once('U')?;
                rest = after.chars();
                char::from_u32(u32::from_str_radix(number, 16).ok()?)?
            }
            'z' => look_up(LOWER, rest.next()?)?,
            'Z' => look_up(UPPER, rest.next()?)?,
            plain => plain,
        });
    }
    Some(decoded)
}

/// `A.B`, of `A.B.f.go`.
pub fn module_of(name: &str) -> &str {
    let mut ends = name.rmatch_indices('.').map(|(end, _)| &name[..end]);
    ends.find(|start| is_module(start)).unwrap_or_default()
}

/// The file and first line of `A.hs:3:1-9` or `A.hs:(3,1)-(4,9)`.
pub fn start_of_span(span: &str) -> Option<(&str, u32)> {
    let (file, line) = match span.rsplit_once(":(") {
        Some((file, rest)) => (file, rest.split_once(',')?.0),
        None => span.rsplit_once(':')?.0.rsplit_once(':')?,
    };
    Some((file, line.parse().ok()?))
}

/// `Module.name` of the top-level declaration that holds a line, counted from 1.
///
/// Debugging information gives the line of inlined code, but not whose line it is.
pub fn declaration_at(source: &str, line: u32) -> Option<String> {
    const KEYWORDS: [&str; 8] = [
        "class", "data", "deriving", "import", "instance", "module", "newtype", "type",
    ];
    let is_letter = |c: char| c.is_alphanumeric() || "_'".contains(c);
    let lines: Vec<_> = source.trim_start_matches('\u{feff}').lines().collect();
    let module = (lines.iter().find_map(|line| line.strip_prefix("module ")))
        .and_then(|rest| rest.trim_start().split([' ', '(']).next())
        .unwrap_or("Main");
    let begins = |line: &&&str| line.starts_with(|c: char| is_letter(c) || c == '(');
    let first = lines.get(..line as usize)?.iter().rfind(begins)?;
    let (name, rest) = first.split_at(first.find(|c| !is_letter(c)).unwrap_or(first.len()));
    if name == "foreign" {
        let imported = rest.split_once("::")?.0.split_whitespace().next_back()?;
        return Some(format!("{module}.{imported}"));
    }
    // In `a <+> b = ...` the first word is an argument.
    let next = rest.split_whitespace().next().unwrap_or("=");
    let is_infix = next.starts_with('`')
        || next.chars().all(|c| "!#$%&*+./<=>?@\\^|-~:".contains(c))
            && !["=", "|", "::", "--"].contains(&next);
    let is_function = name.starts_with(|c: char| c.is_lowercase() || c == '_');
    (is_function && !is_infix && !KEYWORDS.contains(&name)).then(|| format!("{module}.{name}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_read_as_in_the_source() {
        let projects = ["shop".to_owned()];
        for (symbol, name, author) in [
            ("Store_zdwsearch_info", "Store.search", Author::User),
            ("AziB_zdwzdsgozq_info", "A.B.go'", Author::User),
            ("Main_z3bbU_s1x_info", "Main.λ", Author::User),
            ("base_GHCziBase_zpzp_info", "GHC.Base.++", Author::System),
            ("HDBCzm2zi4zmAb_Db_run_info", "Db.run", Author::Library),
            ("zzipzm1zmx_ZZip_azub_info", "Zip.a_b", Author::Library),
            ("appzm0zi1zminplace_Lib_f_info", "Lib.f", Author::User),
            ("shopzm0zi1zm9xY_Lib_f_info", "Lib.f", Author::User),
        ] {
            let decoded = HaskellName::decode(symbol).unwrap();
            assert_eq!(decoded.qualified(), name);
            assert_eq!(decoded.author(&projects), author, "{symbol}");
        }
        for other in ["stg_upd_frame_info", "sqlite3_table_info", "s5a_info", "f"] {
            assert_eq!(HaskellName::decode(other), None, "{other}");
        }
    }

    #[test]
    fn cost_centres_give_their_module_and_first_line() {
        assert_eq!(start_of_span("a/B.hs:3:1-9"), Some(("a/B.hs", 3)));
        assert_eq!(start_of_span("B.hs:(12,1)-(14,9)"), Some(("B.hs", 12)));
        assert_eq!(module_of("A.B.f.go"), "A.B");
        assert_eq!(start_of_span("<entire-module>"), None);
    }

    #[test]
    fn a_line_belongs_to_the_declaration_above_it() {
        let source = "module A.B (f) where\r\nf !x = do\r\n-- why\r\n  g\r\na <+> b =\r\n  a\r\n\
                      instance C D where\r\n  m = 1\r\nforeign import ccall \"x\" c_x :: IO ()";
        let at = |line| declaration_at(source, line);
        assert_eq!(at(4).as_deref(), Some("A.B.f"));
        assert_eq!(at(9).as_deref(), Some("A.B.c_x"));
        assert_eq!([at(1), at(6), at(8), at(10)], [None, None, None, None]);
    }
}
