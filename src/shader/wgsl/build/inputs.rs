//! A compute entry point's workgroup size and built-in values.

use naga::{Binding, BuiltIn, Scalar, TypeInner, VectorSize};

use super::declarations::find;
use super::{Builder, Stage, Value};
use crate::shader::limits::MAX_WORKGROUP_SIDE;
use crate::shader::wgsl::refusal::{Checked, check_limit, refuse, unsupported};
use crate::shader::wgsl::syntax::tree::{self, Field, Name};
use crate::shader::wgsl::types::{Shape, Type};

impl Builder<'_> {
    pub(super) fn workgroup_size(&mut self, declaration: &tree::Declaration) -> Checked<[u32; 3]> {
        let sizes = find(&declaration.attributes, "workgroup_size").map(|it| &it.arguments);
        let Some(sizes) = sizes.filter(|it| (1..=3).contains(&it.len())) else {
            let message = "a compute entry point needs `@workgroup_size`, with one to three sizes";
            return refuse(declaration.name.span, message);
        };
        let mut all = [1; 3];
        for (size, expression) in all.iter_mut().zip(sizes) {
            *size = self.count(expression, 1, Stage::Override, "a workgroup's size")?;
            check_limit(
                expression.span,
                "a workgroup's size",
                (*size).into(),
                MAX_WORKGROUP_SIDE,
            )?;
        }
        Ok(all)
    }

    /// What `@builtin` makes of a member or a parameter, if that is an input of a compute shader.
    pub(super) fn built_in_input(&mut self, field: &Field, ty: Type) -> Checked<Option<Binding>> {
        let word = find(&field.attributes, "builtin").and_then(|it| it.arguments.first()?.word());
        let three = Shape::Vector(VectorSize::Tri);
        let (built_in, shape) = match word.unwrap_or_default() {
            "global_invocation_id" => (BuiltIn::GlobalInvocationId, three),
            "local_invocation_id" => (BuiltIn::LocalInvocationId, three),
            "local_invocation_index" => (BuiltIn::LocalInvocationIndex, Shape::Scalar),
            "workgroup_id" => (BuiltIn::WorkGroupId, three),
            "num_workgroups" => (BuiltIn::NumWorkGroups, three),
            "num_subgroups" => (BuiltIn::NumSubgroups, Shape::Scalar),
            "subgroup_id" => (BuiltIn::SubgroupId, Shape::Scalar),
            "subgroup_size" => (BuiltIn::SubgroupSize, Shape::Scalar),
            "subgroup_invocation_id" => (BuiltIn::SubgroupInvocationId, Shape::Scalar),
            _ => return Ok(None),
        };
        let wanted = self.types.shaped(shape, Scalar::U32);
        match ty == wanted {
            true => Ok(Some(Binding::BuiltIn(built_in))),
            false => refuse(
                field.ty.span,
                format!("this built-in value is a `{}`", self.types.name(wanted)),
            ),
        }
    }

    /// Declares a parameter of a compute entry point. A struct is put together from one for each member.
    pub(super) fn input(&mut self, field: &Field, ty: Type, workgroup: [u32; 3]) -> Checked<Value> {
        let TypeInner::Struct { members, .. } = self.types[ty].clone() else {
            let binding = self.built_in_input(field, ty)?;
            return self.built_in_value(field.name, ty, binding, workgroup);
        };
        let members = members
            .into_iter()
            .map(|it| self.built_in_value(field.name, it.ty, it.binding, workgroup));
        let members = members.collect::<Checked<Vec<_>>>()?;
        Ok(self.compose(ty, &members, field.name.span))
    }

    fn built_in_value(
        &mut self,
        name: Name,
        ty: Type,
        binding: Option<Binding>,
        workgroup: [u32; 3],
    ) -> Checked<Value> {
        let (Name { text, span }, is_flat) = (name, workgroup[1..] == [1, 1]);
        let mut earlier = self.frame.function.arguments.iter();
        match binding.as_ref().and_then(Binding::to_built_in) {
            None => refuse(
                span,
                format!(
                    "`{text}` must be a `@builtin` value of compute shaders, or a struct of them"
                ),
            ),
            _ if earlier.any(|it| it.binding == binding) => {
                refuse(span, format!("`{text}` repeats a built-in value"))
            }
            // wgpu has these two only in a workgroup of one dimension. Every thread is active at the start, so
            // the threads before this one in its subgroup can be counted.
            Some(BuiltIn::SubgroupInvocationId) if !is_flat => self.active_lanes_before(span),
            Some(BuiltIn::SubgroupId) if !is_flat => unsupported(
                span,
                "`subgroup_id` in a workgroup of several dimensions; give it one",
            ),
            Some(_) => Ok(Value::computed(ty, self.parameter(name, ty, binding))),
        }
    }
}
