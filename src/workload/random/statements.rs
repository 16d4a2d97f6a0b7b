//! Random statements, one to a line. Each loop counts to a small bound with a counter that nothing else writes.

use super::generator::{Access, Function, Generator, Variable};
use super::types::{Scalar, Type};

const MAX_BLOCK_DEPTH: u32 = 3;

/// Where a statement stands, and so how it may leave.
#[derive(Clone, Copy, Default)]
struct Position<'a> {
    depth: u32,
    can_break: bool,
    can_continue: bool,
    /// What a `return` gives, where one is allowed.
    returns: Option<Option<&'a Type>>,
}

impl Generator {
    pub fn function_body(&mut self, result: Option<&Type>) -> String {
        let position = Position {
            returns: Some(result),
            ..Position::default()
        };
        let (outer, count) = (self.scope.len(), self.random.between(2, 5));
        self.statements(count, position)
            + &self.note_variables(outer)
            + &self.return_statement(result)
            + "\n"
    }

    /// Statements at whose end every thread arrives. What they declare stays in scope.
    pub fn converging_statements(&mut self) -> String {
        let count = self.random.between(2, 5);
        self.statements(count, Position::default())
    }

    fn statements(&mut self, count: u32, position: Position) -> String {
        (0..count).map(|_| self.statement(position)).collect()
    }

    fn block(&mut self, position: Position) -> String {
        let (outer, count) = (self.scope.len(), self.random.between(1, 3));
        let position = Position {
            depth: position.depth + 1,
            ..position
        };
        let text = self.statements(count, position) + &self.note_variables(outer);
        self.scope.truncate(outer);
        text
    }

    fn statement(&mut self, position: Position) -> String {
        let nests = self.random.below(MAX_BLOCK_DEPTH + 1) > position.depth;
        match self.random.below(16) {
            0 | 1 if nests => self.branch(position),
            2 if nests => self.switch(position),
            3..=5 if nests => self.repetition(position),
            6 | 7 => self.jump(position),
            8 => match self.callable(None) {
                Some(function) => self.call_statement(&function),
                None => self.assignment(),
            },
            9 if self.random.one_in(2) => {
                // These give the same in any order.
                let atomic =
                    self.random
                        .pick(&["Add(&totals[1]", "Max(&totals[2]", "Xor(&totals[0]"]);
                format!("atomic{atomic}, {});\n", self.expression(&Type::U32, 1))
            }
            10..=12 => self.declaration(),
            _ => self.assignment(),
        }
    }

    fn declaration(&mut self) -> String {
        let (name, ty) = (self.name("v"), self.any_type());
        let value = self.expression(&ty, 3);
        let (text, access) = match self.random.below(8) {
            0 => (format!("var {name}: {ty};\n"), Access::Local),
            1..=4 => (format!("var {name} = {value};\n"), Access::Local),
            _ => (format!("let {name} = {value};\n"), Access::Value),
        };
        self.declare(&name, &ty, access);
        text
    }

    fn assignment(&mut self) -> String {
        let targets: Vec<_> = self
            .scope
            .iter()
            .filter(|it| it.access != Access::Value)
            .cloned()
            .collect();
        let Variable {
            mut text,
            mut ty,
            access,
        } = self.random.pick(&targets);
        while !ty.parts().is_empty() && !self.random.one_in(3) {
            (text, ty) = self.part(&text, &ty, |_| true);
        }
        if !ty.parts().is_empty() && self.random.one_in(4) {
            let name = self.name("p");
            self.declare(&format!("(*{name})"), &ty, access);
            return format!("let {name} = &{text};\n");
        }
        let operators: &[&str] = match ty {
            Type::Vector(Scalar::Bool, _) => &["="],
            Type::Vector(scalar, _) if !scalar.is_float() => {
                &["=", "=", "+=", "-=", "*=", "^=", "/=", "%="]
            }
            Type::Vector(..) if self.dialect.strict_float => &["=", "=", "+=", "*="],
            _ => &["="],
        };
        let operator = self.random.pick(operators);
        format!("{text} {operator} {};\n", self.expression(&ty, 3))
    }

    fn branch(&mut self, position: Position) -> String {
        let condition = self.expression(&Type::BOOL, 2);
        let text = format!("if {condition} {{\n{}}}", self.block(position));
        match self.random.below(5) {
            0 => format!("{text} else {}", self.branch(position)),
            1 | 2 => format!("{text} else {{\n{}}}\n", self.block(position)),
            _ => text + "\n",
        }
    }

    fn switch(&mut self, position: Position) -> String {
        let ty = self.random.pick(&[Type::I32, Type::U32]);
        let selector = self.expression(&ty, 2);
        let labels: &[&[&str]] = &[
            &["case 0", "default"],
            &["case 1, 3", "default", "case 2"],
            &["case 2, default", "case 0, 1"],
        ];
        let position = Position {
            can_break: true,
            ..position
        };
        let labels = self.random.pick(labels).iter();
        let cases: String = labels
            .map(|label| format!("{label} {{\n{}}}\n", self.block(position)))
            .collect();
        format!("switch {selector} % 5 {{\n{cases}}}\n")
    }

    fn repetition(&mut self, position: Position) -> String {
        let counter = self.name("k");
        let form = self.random.below(4);
        let is_even = self.random.one_in(3) || (form == 1 && !self.dialect.uneven_break_if);
        let bound = match is_even {
            true => format!("{}u", self.random.between(1, 4)),
            false => format!("{} % 4u", self.expression(&Type::U32, 1)),
        };
        self.declare(&counter, &Type::U32, Access::Value);
        let body = self.block(Position {
            can_break: true,
            can_continue: true,
            ..position
        });
        let text = match form {
            0 => format!(
                "var {counter} = 0u;\nwhile {counter} < {bound} {{ {counter}++;\n{body}}}\n"
            ),
            1 => {
                let tail = self.block(Position {
                    depth: MAX_BLOCK_DEPTH,
                    ..Position::default()
                });
                format!(
                    "var {counter} = 0u;\nloop {{\n{{\n{body}}}\ncontinuing {{ {counter}++;\n{tail}\
                    break if {counter} >= {bound}; }} }}\n"
                )
            }
            _ => {
                format!("for (var {counter} = 0u; {counter} < {bound}; {counter}++) {{\n{body}}}\n")
            }
        };
        self.scope.pop();
        text
    }

    fn jump(&mut self, position: Position) -> String {
        let jump = match (self.random.below(3), position.returns) {
            (0, _) if position.can_break => "break;".to_owned(),
            (0 | 1, _) if position.can_continue => "continue;".to_owned(),
            (_, Some(result)) if position.depth > 0 => self.return_statement(result),
            _ => return self.declaration(),
        };
        format!("if {} {{ {jump} }}\n", self.expression(&Type::BOOL, 2))
    }

    fn return_statement(&mut self, result: Option<&Type>) -> String {
        let value = result.map(|ty| self.expression(ty, 2));
        format!("return {};", value.unwrap_or_default())
    }

    pub fn call_statement(&mut self, function: &Function) -> String {
        let mut text = String::new();
        if let Some(ty) = &function.pointee {
            let name = self.name("v");
            text = format!("var {name} = {};\n", self.expression(ty, 1));
            self.declare(&name, ty, Access::Local);
        }
        let call = self
            .call(function, 1)
            .expect("a variable was declared for the pointer");
        let Some(ty) = &function.result else {
            return format!("{text}{call};\n");
        };
        let name = self.name("v");
        self.declare(&name, ty, Access::Value);
        format!("{text}let {name} = {call};\n")
    }

    /// Mixes each variable from the `first` in scope into the hash: all of a vector, or a sample of a larger value.
    pub fn note_variables(&mut self, first: usize) -> String {
        let mut lines = String::new();
        let variables = self.scope[first..].to_vec();
        for variable in variables {
            for _ in 0..variable.ty.count_scalars().div_ceil(8) {
                let (mut text, mut ty) = (variable.text.clone(), variable.ty.clone());
                lines += &loop {
                    match ty {
                        Type::Vector(scalar, width) => {
                            break format!("note({});\n", self.digest(&text, scalar, width));
                        }
                        _ => (text, ty) = self.part(&text, &ty, |_| true),
                    }
                };
            }
        }
        lines
    }
}
