//! The top level of a PTX file.

use rustc_hash::FxHashMap;

use super::Scalar;
use super::tokens::{self, Cursor, Token};
use crate::shader::lift::refusal::{Outcome, Refusal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::shader::lift) enum Space {
    Register,
    Global,
    Constant,
    Shared,
    Local,
    Parameter,
}

impl Space {
    /// From its name, with no dot.
    pub fn parse(name: &str) -> Option<Self> {
        Some(match name {
            "reg" => Self::Register,
            "global" => Self::Global,
            "const" => Self::Constant,
            "shared" | "shared::cta" => Self::Shared,
            "local" => Self::Local,
            "param" | "param::entry" | "param::func" => Self::Parameter,
            _ => return None,
        })
    }
}

/// A variable or a parameter.
#[derive(Clone, Debug)]
pub(in crate::shader::lift) struct Declaration<'a> {
    pub name: &'a str,
    pub line: u32,
    pub space: Space,
    /// `None` for a texture, or a type that isogpu does not know.
    pub scalar: Option<Scalar>,
    /// Of scalars. Zero where `[]` leaves it open.
    pub count: u64,
    pub is_array: bool,
    pub is_extern: bool,
    /// It has `.ptr`.
    pub is_pointer: bool,
    pub is_texture: bool,
    /// The token at which its initialiser starts.
    pub(super) initialiser: Option<usize>,
}

impl<'a> Declaration<'a> {
    pub fn bytes(&self) -> u64 {
        (self.count).saturating_mul(self.scalar.map_or(0, |it| it.bytes().into()))
    }

    /// Reads up to the name.
    pub(super) fn start(cursor: &mut Cursor<'_, 'a>, is_extern: bool) -> Outcome<Self> {
        let space = cursor.peek().strip_prefix('.').and_then(Space::parse);
        let mut declaration = Self {
            name: "",
            line: cursor.line(),
            space: space.ok_or_else(|| cursor.expected("a declaration"))?,
            scalar: None,
            count: 1,
            is_array: false,
            is_extern,
            is_pointer: false,
            is_texture: false,
            initialiser: None,
        };
        cursor.next();
        while let Some(word) = cursor.peek().strip_prefix('.') {
            cursor.next();
            match word {
                "align" => _ = cursor.count()?,
                "attribute" => cursor.skip_past(")")?,
                "ptr" => declaration.is_pointer = true,
                "v2" => (declaration.count, declaration.is_array) = (2, true),
                "v4" => (declaration.count, declaration.is_array) = (4, true),
                "texref" | "samplerref" | "surfref" => declaration.is_texture = true,
                _ => declaration.scalar = declaration.scalar.or(Scalar::parse(word)),
            }
        }
        Ok(declaration)
    }

    /// Reads a name, any dimensions, and passes over any initialiser.
    pub(super) fn named(&self, cursor: &mut Cursor<'_, 'a>) -> Outcome<Self> {
        let mut named = self.clone();
        named.name = cursor.name()?;
        while cursor.eat("[") {
            let length = if cursor.peek() == "]" {
                0
            } else {
                cursor.integer()?
            };
            (named.count, named.is_array) = (named.count.saturating_mul(length), true);
            cursor.expect("]")?;
        }
        if cursor.eat("=") {
            named.initialiser = Some(cursor.at);
            if cursor.peek() == "{" {
                cursor.skip_braces()?;
            }
            while !matches!(cursor.peek(), ";" | "," | "") {
                cursor.next();
            }
        }
        Ok(named)
    }
}

pub(in crate::shader::lift) struct Function<'a> {
    pub name: &'a str,
    pub line: u32,
    pub is_kernel: bool,
    pub parameters: Vec<Declaration<'a>>,
    pub(super) results: Vec<Declaration<'a>>,
    /// The token that opens its body.
    pub(super) body: Option<usize>,
    /// `.reqntid`.
    pub workgroup_size: Option<[u32; 3]>,
    /// The product of `.maxntid`.
    pub most_threads: Option<u32>,
    pub has_clusters: bool,
}

#[derive(Default)]
pub(in crate::shader::lift) struct Module<'a> {
    pub(super) tokens: Vec<Token<'a>>,
    pub(super) functions: Vec<Function<'a>>,
    pub(super) function_numbers: FxHashMap<&'a str, usize>,
    pub(super) variables: FxHashMap<&'a str, Declaration<'a>>,
    /// Each `.file`: its number and its path.
    pub files: Vec<(u32, String)>,
}

impl<'a> Module<'a> {
    pub fn parse(text: &'a str) -> Outcome<Self> {
        let (tokens, mut module) = (tokens::split(text)?, Self::default());
        let mut cursor = Cursor {
            tokens: &tokens,
            at: 0,
        };
        let mut is_wide = false;
        while !cursor.peek().is_empty() {
            if cursor.eat(".address_size") {
                is_wide = cursor.count()? == 64;
            } else {
                module.item(&mut cursor)?;
            }
        }
        if !is_wide && !module.functions.is_empty() {
            let what = "32-bit addresses: the PTX needs `.address_size 64`";
            return Err(Refusal::unsupported(0, what));
        }
        module.tokens = tokens;
        Ok(module)
    }

    pub fn kernels(&self) -> impl Iterator<Item = &Function<'a>> {
        let functions = self.functions.iter();
        functions.filter(|it| it.is_kernel && it.body.is_some())
    }

    fn item(&mut self, cursor: &mut Cursor<'_, 'a>) -> Outcome<()> {
        let is_extern = cursor.eat(".extern");
        while matches!(cursor.peek(), ".visible" | ".weak" | ".common") {
            cursor.next();
        }
        match cursor.peek() {
            ".version" => cursor.at += 2,
            ".target" => {
                cursor.next();
                cursor.name()?;
                while cursor.eat(",") {
                    cursor.name()?;
                }
            }
            ".file" => {
                cursor.next();
                let number = cursor.count()?;
                let path = cursor.peek().strip_prefix('"');
                let path = path.ok_or_else(|| cursor.expected("a file's name"))?;
                let path = path.trim_end_matches('"').replace("\\\\", "\\");
                self.files.push((number, path));
                cursor.next();
                cursor.skip_line();
            }
            ".section" => {
                cursor.at += 2;
                cursor.skip_braces()?;
            }
            ".pragma" => cursor.skip_past(";")?,
            ".alias" => {
                cursor.next();
                let (alias, (), original) = (cursor.name()?, cursor.expect(",")?, cursor.peek());
                let number = self.function_numbers.get(original).copied();
                let number = number.ok_or_else(|| cursor.expected("a function"))?;
                self.function_numbers.insert(alias, number);
                cursor.skip_past(";")?;
            }
            ".entry" | ".func" => self.add_function(function(cursor)?)?,
            _ => {
                let start = Declaration::start(cursor, is_extern)?;
                loop {
                    let variable = start.named(cursor)?;
                    self.variables.insert(variable.name, variable);
                    if !cursor.eat(",") {
                        break cursor.expect(";")?;
                    }
                }
            }
        }
        Ok(())
    }

    fn add_function(&mut self, function: Function<'a>) -> Outcome<()> {
        let count = self.functions.len();
        let number = *self.function_numbers.entry(function.name).or_insert(count);
        match self.functions.get_mut(number) {
            None => self.functions.push(function),
            Some(earlier) if earlier.body.is_none() => *earlier = function,
            Some(_) if function.body.is_none() => {}
            Some(_) => {
                let message = format!("`{}` is defined twice", function.name);
                return Err(Refusal::damaged(function.line, message));
            }
        }
        Ok(())
    }
}

fn parameters<'a>(cursor: &mut Cursor<'_, 'a>) -> Outcome<Vec<Declaration<'a>>> {
    let mut list = Vec::new();
    if cursor.eat("(") {
        while !cursor.eat(")") {
            if !list.is_empty() {
                cursor.expect(",")?;
            }
            list.push(Declaration::start(cursor, false)?.named(cursor)?);
        }
    }
    Ok(list)
}

fn extent(cursor: &mut Cursor) -> Outcome<[u32; 3]> {
    let mut sizes = [cursor.count()?, 1, 1];
    for size in &mut sizes[1..] {
        if cursor.eat(",") {
            *size = cursor.count()?;
        }
    }
    Ok(sizes)
}

fn function<'a>(cursor: &mut Cursor<'_, 'a>) -> Outcome<Function<'a>> {
    let (line, is_kernel) = (cursor.line(), cursor.next() == ".entry");
    let results = parameters(cursor)?;
    let mut function = Function {
        name: cursor.name()?,
        line,
        is_kernel,
        parameters: parameters(cursor)?,
        results,
        body: None,
        workgroup_size: None,
        most_threads: None,
        has_clusters: false,
    };
    loop {
        let before = *cursor;
        match cursor.next() {
            ";" => return Ok(function),
            "{" => {
                (*cursor, function.body) = (before, Some(before.at));
                return cursor.skip_braces().map(|()| function);
            }
            ".reqntid" => function.workgroup_size = Some(extent(cursor)?),
            ".maxntid" => {
                function.most_threads = extent(cursor)?.into_iter().reduce(u32::saturating_mul)
            }
            ".minnctapersm" | ".maxnctapersm" | ".maxnreg" | ".maxclusterrank" => {
                _ = cursor.count()?
            }
            ".reqnctapercluster" => function.has_clusters |= extent(cursor)? != [1; 3],
            ".explicitcluster" => function.has_clusters = true,
            ".noreturn" => {}
            ".pragma" => cursor.skip_past(";")?,
            _ => return Err(before.expected("the function's body")),
        }
    }
}
