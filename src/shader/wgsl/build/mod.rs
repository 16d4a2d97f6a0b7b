//! Checks a kernel's types, and writes it as a naga module.
//!
//! What the entry point needs is built first. The rest is then checked too, but may need an override that has
//! no value, or something that isogpu does not support.

mod bit_functions;
mod calls;
mod code;
mod constructors;
mod declarations;
mod expressions;
mod functions;
mod inputs;
mod messages;
mod numeric;
mod operators;
mod overrides;
mod statements;
mod synchronisation;
mod textures;
mod type_names;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use naga::{AddressSpace, Expression, Function, GlobalVariable, Handle, Module};
use rustc_hash::FxHashMap;

use super::constant::Constant;
use super::link::{Linked, Placed};
use super::refusal::{Checked, Refusal};
use super::syntax::tree::{Path, Target};
use super::types::{Type, Types};
use crate::error::ErrorKind;
use crate::shader::Override;
use functions::{Route, Signature};

/// The module for the declaration `entry`, and all the overrides in the order of their declaration.
pub(super) fn module(
    linked: &Linked,
    entry: Option<usize>,
    settings: &[(String, u64)],
) -> Checked<(Module, Vec<Override>)> {
    let count = linked.declarations.len();
    let (mut placed, mut order) = (vec![Placed::No; count], Vec::new());
    entry.map_or(Ok(()), |at| linked.place(at, &mut placed, &mut order))?;
    let needed = order.len();
    (0..count).try_for_each(|at| linked.place(at, &mut placed, &mut order))?;

    let mut builder = Builder {
        linked,
        settings,
        module: Module::default(),
        types: Types::default(),
        items: vec![Item::Nothing; count],
        frame: Frame::default(),
        is_needed: true,
        constants: code::Constants::default(),
        instances: FxHashMap::default(),
        size: 0,
        overrides: BTreeMap::new(),
        override_ids: BTreeSet::new(),
        unset_override: None,
    };
    builder.check_setting_names()?;
    for (position, &index) in order.iter().enumerate() {
        builder.is_needed = position < needed;
        builder.frame = Frame::in_file(linked.declarations[index].0);
        builder.items[index] = match builder.declaration(index) {
            Err(refusal) if refusal.kind == ErrorKind::Unsupported && !builder.is_needed => {
                Item::Unsupported(refusal)
            }
            item => item?,
        };
    }
    builder.check_setting_ids()?;
    builder.unset_override.map_or(Ok(()), Err)?;

    let mut module = builder.module;
    module.types = builder.types.arena;
    Ok((module, builder.overrides.into_values().collect()))
}

struct Builder<'a> {
    linked: &'a Linked<'a>,
    /// Each override's or condition's name or id, and the bits of its value as an `f64`.
    settings: &'a [(String, u64)],
    module: Module,
    types: Types,
    /// What each declaration has become.
    items: Vec<Item>,
    frame: Frame,
    /// Whether the entry point needs the declaration that is being built.
    is_needed: bool,
    constants: code::Constants,
    /// The copies of each function, by what its pointer parameters point to.
    instances: FxHashMap<(usize, Vec<Route>), Handle<Function>>,
    /// The expressions in all those copies.
    size: u64,
    /// By their declarations.
    overrides: BTreeMap<usize, Override>,
    override_ids: BTreeSet<u16>,
    /// Waits until the end, so that a mistake in the kernel or in a setting is reported first.
    unset_override: Option<Box<Refusal>>,
}

#[derive(Clone)]
enum Item {
    Value(Value),
    Variable(Handle<GlobalVariable>),
    Type(Type),
    Function(Rc<Signature>),
    /// An entry point or an assertion.
    Nothing,
    Unsupported(Box<Refusal>),
}

/// The function that is being built. Outside any, expressions go to one that is thrown away.
#[derive(Default)]
struct Frame {
    file: usize,
    /// Its body is the innermost block so far.
    function: Function,
    locals: Vec<Option<Operand>>,
    /// The type of each index that is computed at run time.
    index_types: FxHashMap<Code, Type>,
    is_in_loop: bool,
    /// Built only to be checked, since what its pointer parameters point to is not known.
    is_draft: bool,
    /// Of the longest chain of calls that it makes.
    call_depth: u64,
    /// In a `const`, an attribute or the like, where nothing can be left to run time.
    needs_constant: bool,
    /// In the operand that a constant `&&` or `||` skips, of which only the type matters.
    is_skipped: bool,
}

impl Frame {
    fn in_file(file: usize) -> Self {
        Self {
            file,
            ..Self::default()
        }
    }
}

/// An expression of the function that is being built.
type Code = Handle<Expression>;

/// When a value comes to be known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Const,
    Override,
    Run,
}

#[derive(Clone)]
struct Value {
    ty: Type,
    form: Form,
}

#[derive(Clone)]
enum Form {
    Known(Constant, Stage),
    Computed(Code),
}

impl Value {
    fn known(ty: Type, constant: Constant, stage: Stage) -> Self {
        let form = Form::Known(constant, stage);
        Self { ty, form }
    }

    fn computed(ty: Type, code: Code) -> Self {
        let form = Form::Computed(code);
        Self { ty, form }
    }

    fn stage(&self) -> Stage {
        match self.form {
            Form::Known(_, stage) => stage,
            Form::Computed(_) => Stage::Run,
        }
    }

    fn constant(&self) -> Option<&Constant> {
        match &self.form {
            Form::Known(constant, _) => Some(constant),
            Form::Computed(_) => None,
        }
    }
}

/// The stage of what is computed from `values`.
fn latest<'a>(values: impl IntoIterator<Item = &'a Value>) -> Stage {
    values
        .into_iter()
        .map(Value::stage)
        .max()
        .unwrap_or(Stage::Const)
}

/// What WGSL calls a reference: a variable or a part of one, not yet read.
#[derive(Clone, Copy)]
struct Reference {
    pointer: Code,
    ty: Type,
    space: AddressSpace,
    is_component: bool,
}

/// What an expression stands for.
#[derive(Clone)]
enum Operand {
    Value(Value),
    Reference(Reference),
    /// Several components of a vector in memory.
    Swizzle(Reference, Vec<u32>),
}

impl Builder<'_> {
    /// The declaration that `path` names, unless it is local or predeclared.
    fn item(&self, path: &Path) -> Checked<Option<Item>> {
        let Target::Global(used) = path.target else {
            return Ok(None);
        };
        match self.linked.targets[self.frame.file][used].map(|at| &self.items[at]) {
            Some(Item::Unsupported(refusal)) => Err(refusal.clone()),
            item => Ok(item.cloned()),
        }
    }
}
