//! A kernel as one list of instructions.

use rustc_hash::FxHashMap;

use super::calls::Argument;
use super::tokens::Cursor;
use super::{Declaration, Function, Instruction, Module, Operand, Reg, Scalar, Space, Variable};
use crate::shader::lift::limits::{MAX_DEPTH, MAX_INSTRUCTIONS, MAX_TOKENS};
use crate::shader::lift::lines::Lines;
use crate::shader::lift::refusal::{Outcome, Refusal, check_features};

#[derive(Default)]
pub(in crate::shader::lift) struct Body<'a> {
    /// The last is an `exit`.
    pub instructions: Vec<Instruction<'a>>,
    pub registers: Vec<Scalar>,
    /// The instruction that each is at.
    pub labels: Vec<usize>,
    /// The kernel's parameters come first.
    pub variables: Vec<Variable<'a>>,
    /// The registers `%SP` and `%SPL`, from which a compiler finds each local array.
    pub frame_pointers: Vec<Reg>,
}

#[derive(Clone)]
pub(super) enum Meaning {
    Register(Reg),
    /// With the token that follows it.
    Label(usize, usize),
    Variable(usize),
    Argument(Argument),
}

/// The names that a pair of braces declares.
#[derive(Default)]
pub(super) struct Scope<'a> {
    pub names: FxHashMap<&'a str, Meaning>,
    pub ranges: FxHashMap<&'a str, (u32, Scalar)>,
}

/// One inlined call.
#[derive(Default)]
pub(super) struct Frame<'a> {
    pub scopes: Vec<Scope<'a>>,
    /// Where `ret` goes, unless this is the kernel.
    pub end: Option<usize>,
    /// The place of the latest `.loc` with each file, line and column, which `inlined_at` refers to.
    places: FxHashMap<[u32; 3], Option<u32>>,
}

pub(super) struct Reader<'m, 'a> {
    pub module: &'m Module<'a>,
    lines: &'m Lines,
    pub body: Body<'a>,
    pub frame: Frame<'a>,
    /// The functions that are being inlined.
    pub calls: Vec<usize>,
    /// The functions that a pointer may lead to.
    pub address_taken: Option<Vec<usize>>,
    pub variable_numbers: FxHashMap<usize, usize>,
    /// Of the statement in hand.
    pub line: u32,
    pub place: Option<u32>,
    tokens_read: usize,
}

impl<'a> Body<'a> {
    pub fn of(module: &Module<'a>, kernel: &Function<'a>, lines: &Lines) -> Outcome<Self> {
        let mut reader = Reader {
            module,
            lines,
            body: Self::default(),
            frame: Frame::default(),
            calls: Vec::new(),
            address_taken: None,
            variable_numbers: FxHashMap::default(),
            line: kernel.line,
            place: None,
            tokens_read: 0,
        };
        let mut scope = Scope::default();
        for parameter in &kernel.parameters {
            if parameter.space != Space::Parameter {
                let message = "a kernel's parameters must be `.param`";
                return Err(Refusal::damaged(parameter.line, message));
            }
            let variable = Meaning::Variable(reader.variable(parameter)?);
            scope.names.insert(parameter.name, variable);
        }
        reader.frame.scopes.push(scope);
        let (tokens, at) = (&module.tokens[..], kernel.body.unwrap_or_default());
        let read = reader.block(&mut Cursor { tokens, at });
        read.map_err(|refusal| refusal.at(reader.place()))?;
        reader.push("exit", Vec::new());
        reader.frame = Frame::default();
        reader.initialise_variables()?;
        Ok(reader.body)
    }
}

impl<'a> Reader<'_, 'a> {
    fn place(&self) -> u32 {
        self.place.unwrap_or(Lines::of_ptx(self.line))
    }

    pub fn push(&mut self, opcode: &'a str, operands: Vec<Operand<'a>>) {
        self.push_guarded(None, opcode, operands);
    }

    pub fn push_guarded(
        &mut self,
        guard: Option<(Reg, bool)>,
        opcode: &'a str,
        operands: Vec<Operand<'a>>,
    ) {
        let mut instruction = Instruction::new(opcode, operands, self.line, self.place());
        instruction.guard = guard;
        self.body.instructions.push(instruction);
    }

    pub fn new_register(&mut self, scalar: Scalar) -> Reg {
        self.body.registers.push(scalar);
        self.body.registers.len() - 1
    }

    pub fn new_label(&mut self) -> usize {
        self.body.labels.push(0);
        self.body.labels.len() - 1
    }

    pub fn put_label(&mut self, label: usize) {
        self.body.labels[label] = self.body.instructions.len();
    }

    /// Counts `tokens` more against the limits.
    pub fn spend(&mut self, tokens: usize) -> Outcome<()> {
        self.tokens_read += tokens;
        let (what, limit) = if self.tokens_read > MAX_TOKENS {
            ("the number of tokens after inlining", MAX_TOKENS)
        } else if self.body.instructions.len() > MAX_INSTRUCTIONS {
            (
                "the number of instructions after inlining",
                MAX_INSTRUCTIONS,
            )
        } else {
            return Ok(());
        };
        Err(Refusal::over_limit(self.line, what, limit))
    }

    /// Reads from a `{` to its `}`.
    pub fn block(&mut self, cursor: &mut Cursor<'_, 'a>) -> Outcome<()> {
        if self.frame.scopes.len() > MAX_DEPTH {
            return Err(Refusal::over_limit(
                cursor.line(),
                "the nesting of braces",
                MAX_DEPTH,
            ));
        }
        cursor.expect("{")?;
        let scope = self.find_labels(*cursor)?;
        self.frame.scopes.push(scope);
        while !cursor.eat("}") {
            self.line = cursor.line();
            self.statement(cursor)?;
            self.spend(0)?;
        }
        self.frame.scopes.pop();
        Ok(())
    }

    /// A branch may come before its label.
    fn find_labels(&mut self, mut cursor: Cursor<'_, 'a>) -> Outcome<Scope<'a>> {
        let (mut scope, start) = (Scope::default(), cursor.at);
        while !matches!(cursor.peek(), "}" | "") {
            if cursor.peek() == "{" {
                cursor.skip_braces()?;
                continue;
            }
            let (line, name) = (cursor.line(), cursor.next());
            if cursor.eat(":") {
                let label = Meaning::Label(self.new_label(), cursor.at);
                if scope.names.insert(name, label).is_some() {
                    return Err(Refusal::damaged(line, format!("`{name}` is defined twice")));
                }
            }
        }
        self.spend(cursor.at - start + 1)?;
        Ok(scope)
    }

    fn statement(&mut self, cursor: &mut Cursor<'_, 'a>) -> Outcome<()> {
        match cursor.peek() {
            "{" => self.block(cursor),
            ".loc" => self.location(cursor),
            ".pragma" | ".branchtargets" | ".calltargets" | ".callprototype" => {
                cursor.skip_past(";")
            }
            _ if cursor.ahead(1) == ":" => {
                let label = self.label(cursor)?;
                self.put_label(label);
                cursor.expect(":")
            }
            directive if directive.starts_with('.') => self.declaration(cursor),
            _ => self.instruction(cursor),
        }
    }

    /// The innermost line that the author wrote stands for an inlined one.
    fn location(&mut self, cursor: &mut Cursor<'_, 'a>) -> Outcome<()> {
        let triple = |it: &mut Cursor| Ok::<_, Refusal>([it.count()?, it.count()?, it.count()?]);
        cursor.next();
        let at = triple(cursor)?;
        let mut place = self.lines.place(at[0], at[1]);
        while cursor.eat(",") {
            if cursor.eat("inlined_at") {
                let outer = triple(cursor)?;
                let known = self.frame.places.get(&outer).copied().flatten();
                place = place.or(self.lines.place(outer[0], outer[1])).or(known);
            } else {
                cursor.expect("function_name")?;
                cursor.name()?;
                Self::offset(cursor)?;
            }
        }
        self.frame.places.insert(at, place);
        self.place = place.or(self.place);
        Ok(())
    }

    fn declaration(&mut self, cursor: &mut Cursor<'_, 'a>) -> Outcome<()> {
        let is_extern = cursor.eat(".extern");
        let start = Declaration::start(cursor, is_extern)?;
        loop {
            let declared = start.named(cursor)?;
            let range = if cursor.eat("<") {
                Some(cursor.count()?)
            } else {
                None
            };
            if let Some(count) = range {
                cursor.expect(">")?;
                let scalar = Self::register_type(&declared)?;
                self.scope().ranges.insert(declared.name, (count, scalar));
            } else {
                let meaning = self.declare(&declared)?;
                if let Some(Meaning::Label(..)) = self.scope().names.insert(declared.name, meaning)
                {
                    let message = format!("`{}` is a label too", declared.name);
                    return Err(Refusal::damaged(declared.line, message));
                }
            }
            if !cursor.eat(",") {
                return cursor.expect(";");
            }
        }
    }

    fn scope(&mut self) -> &mut Scope<'a> {
        let innermost = self.frame.scopes.len() - 1;
        &mut self.frame.scopes[innermost]
    }

    fn register_type(declared: &Declaration) -> Outcome<Scalar> {
        let is_plain = declared.space == Space::Register && !declared.is_array;
        (declared.scalar.filter(|_| is_plain)).ok_or_else(|| {
            Refusal::unsupported(
                declared.line,
                format_args!("the type of `{}`", declared.name),
            )
        })
    }

    pub fn declare(&mut self, declared: &Declaration<'a>) -> Outcome<Meaning> {
        Ok(match declared.space {
            Space::Register => {
                let register = self.new_register(Self::register_type(declared)?);
                if matches!(declared.name, "%SP" | "%SPL") {
                    self.body.frame_pointers.push(register);
                }
                Meaning::Register(register)
            }
            Space::Parameter => Meaning::Argument(self.new_argument(declared)?),
            _ => Meaning::Variable(self.variable(declared)?),
        })
    }

    fn instruction(&mut self, cursor: &mut Cursor<'_, 'a>) -> Outcome<()> {
        let mut guard = None;
        if cursor.eat("@") {
            let holds = !cursor.eat("!");
            let predicate = self.register(cursor)?;
            if self.body.registers[predicate] != Scalar::PREDICATE {
                return Err(Refusal::damaged(self.line, "a guard must be a predicate"));
            }
            guard = Some((predicate, holds));
        }
        if !cursor
            .peek()
            .starts_with(|it: char| it.is_ascii_lowercase())
        {
            return Err(cursor.expected("an instruction"));
        }
        let mut instruction = Instruction::new(cursor.next(), Vec::new(), self.line, self.place());
        instruction.guard = guard;
        // Some of the refused ones have operands of other forms.
        check_features(&instruction)?;
        if !(self.transfer(&instruction, cursor)? || self.pass_argument(&instruction, cursor)?) {
            let mut operands = Vec::new();
            while cursor.peek() != ";" {
                if !operands.is_empty() && !cursor.eat(",") {
                    return Err(cursor.expected("`,` or `;`"));
                }
                operands.push(self.operand(cursor)?);
            }
            let mut whole = Instruction::new(instruction.opcode, operands, self.line, self.place());
            whole.guard = guard;
            check_features(&whole)?;
            match whole.name() {
                "cp" => self.copy_now(&whole)?,
                _ => self.body.instructions.push(whole),
            }
        }
        cursor.expect(";")
    }
}
