//! Imports, directives and the declarations of a file.

use super::tokens::Kind;
use super::tree::{Attribute, Declaration, Declared, Definition, Field, Function, Import, Name};
use super::{Parser, allow_only, check_diagnostic};
use crate::shader::wgsl::refusal::{Checked, check_limit, refuse, unsupported};

/// Beside these, any of naga's `wgpu_…` may be enabled. What isogpu lacks is refused where it is used.
const EXTENSIONS: &[&str] = &[
    "clip_distances",
    "draw_index",
    "dual_source_blending",
    "f16",
    "primitive_index",
    "subgroups",
];

const LANGUAGE_FEATURES: &[&str] = &[
    "immediate_address_space",
    "packed_4x8_integer_dot_product",
    "pointer_composite_access",
    "readonly_and_readwrite_storage_textures",
    "subgroup_id",
    "subgroup_uniformity",
    "swizzle_assignment",
    "texture_and_sampler_let",
    "texture_formats_tier1",
    "unrestricted_pointer_parameters",
];

/// The names in one import's path.
const MAX_PATH_LENGTH: u64 = 64;

impl<'a> Parser<'a, '_> {
    pub(super) fn file(&mut self) -> Checked<()> {
        let mut chain = None;
        while self.peek().kind != Kind::End {
            if self.eat(";") {
                continue;
            }
            let first_use = self.file.uses.len();
            let item = self.conditional(&mut chain, |this, attributes| {
                this.item(attributes, first_use)
            })?;
            self.file.declarations.extend(item.flatten());
        }
        Ok(())
    }

    fn item(
        &mut self,
        attributes: Vec<Attribute<'a>>,
        first_use: usize,
    ) -> Checked<Option<Declaration<'a>>> {
        let keyword = self.peek();
        if let "import" | "enable" | "requires" | "diagnostic" = keyword.text {
            allow_only(&attributes, &["publish"], "a directive")?;
            if !self.file.declarations.is_empty() {
                let message = format!("`{}` must come before all declarations", keyword.text);
                return refuse(keyword.span, message);
            }
            return self.directive().map(|()| None);
        }
        let (name, kind) = self.declaration()?;
        if !matches!(kind, Declared::Struct(_) | Declared::Function(_)) {
            self.expect(";")?;
        }
        Ok(Some(Declaration {
            name,
            attributes,
            kind,
            uses: first_use..self.file.uses.len(),
        }))
    }

    fn directive(&mut self) -> Checked<()> {
        let keyword = self.next();
        match keyword.text {
            "import" => self.import(Vec::new())?,
            "diagnostic" => {
                let uses = self.file.uses.len();
                self.expect("(")?;
                check_diagnostic(keyword.span, &self.list(")", Self::expression)?)?;
                self.file.uses.truncate(uses);
            }
            _ => {
                let names = self.list(";", Self::word)?;
                return names
                    .into_iter()
                    .try_for_each(|it| self.ask_for(keyword.text, it));
            }
        }
        self.expect(";")
    }

    fn ask_for(&mut self, directive: &str, Name { text, span }: Name) -> Checked<()> {
        match directive {
            _ if self.dormant => Ok(()),
            "enable" if EXTENSIONS.contains(&text) || text.starts_with("wgpu_") => {
                self.file.enables_f16 |= text == "f16";
                Ok(())
            }
            "enable" => refuse(span, format!("there is no extension `{text}`")),
            _ if LANGUAGE_FEATURES.contains(&text) => Ok(()),
            _ => unsupported(span, &format!("the language feature `{text}`")),
        }
    }

    /// The rest of an import, after the modules in `path`.
    fn import(&mut self, mut path: Vec<&'a str>) -> Checked<()> {
        if self.eat("{") {
            return self.list("}", |this| this.import(path.clone())).map(drop);
        }
        if self.is("*") {
            return unsupported(self.peek().span, "wildcard imports; name each item");
        }
        let name = self.word()?;
        path.push(name.text);
        let length = path.len() as u64;
        check_limit(name.span, "the length of a path", length, MAX_PATH_LENGTH)?;
        if self.eat("::") {
            return self.import(path);
        }
        let name = if self.eat("as") { self.name()? } else { name };
        self.file.imports.push(Import { path, name });
        Ok(())
    }

    fn declaration(&mut self) -> Checked<(Name<'a>, Declared<'a>)> {
        let span = self.peek().span;
        let named = |it: Definition<'a>, make: fn(_) -> _| (it.name, make(it));
        Ok(if self.eat("const") {
            named(self.definition(true)?, Declared::Const)
        } else if self.eat("override") {
            named(self.definition(false)?, Declared::Override)
        } else if self.eat("var") {
            let (qualifiers, definition) = (self.qualifiers()?, self.definition(false)?);
            (definition.name, Declared::Var(qualifiers, definition))
        } else if self.eat("alias") {
            let name = self.name()?;
            self.expect("=")?;
            (name, Declared::Alias(self.path()?))
        } else if self.eat("struct") {
            let name = self.name()?;
            self.expect("{")?;
            (name, Declared::Struct(self.fields("}")?))
        } else if self.eat("fn") {
            (
                self.name()?,
                Declared::Function(self.scoped(Self::function)?),
            )
        } else if self.eat("const_assert") {
            let name = Name { text: "", span };
            (name, Declared::Assertion(self.expression()?))
        } else if self.is("let") {
            return refuse(span, "`let` belongs in a function; use `const` here");
        } else {
            return self.expected("a declaration");
        })
    }

    /// The address space and access mode after `var`.
    pub(super) fn qualifiers(&mut self) -> Checked<Vec<Name<'a>>> {
        match self.eat("<") {
            true => self.list(">", Self::word),
            false => Ok(Vec::new()),
        }
    }

    pub(super) fn definition(&mut self, needs_value: bool) -> Checked<Definition<'a>> {
        let name = self.name()?;
        let ty = self.eat(":").then(|| self.path()).transpose()?;
        let value = self.eat("=").then(|| self.expression()).transpose()?;
        match (&ty, &value) {
            (_, None) if needs_value => self.expected("`=`"),
            (None, None) => self.expected("`:` and a type, or `=` and a value"),
            _ => Ok(Definition { name, ty, value }),
        }
    }

    fn fields(&mut self, end: &str) -> Checked<Vec<Field<'a>>> {
        let mut chain = None;
        let field = |this: &mut Self, attributes| {
            let name = this.name()?;
            this.expect(":")?;
            Ok(Field {
                attributes,
                name,
                ty: this.path()?,
            })
        };
        let fields = self.list(end, |this| this.conditional(&mut chain, field))?;
        Ok(fields.into_iter().flatten().collect())
    }

    fn function(&mut self) -> Checked<Function<'a>> {
        self.expect("(")?;
        let parameters = self.fields(")")?;
        let result = match self.eat("->") {
            true => self.attributes().and_then(|_| self.path()).map(Some)?,
            false => None,
        };
        for parameter in &parameters {
            self.scopes.declare(parameter.name, false)?;
        }
        Ok(Function {
            parameters,
            result,
            body: self.unscoped_block()?,
        })
    }
}
