//! Filter, join, group and sort, each as the jq program that it stands for.

use super::Flow;
use crate::{
    data::{self, Data, Val},
    definition::Action,
    failure::Outcome,
    reference::Known,
};

/// The line end closes a comment.
fn of_item(program: &str) -> String {
    format!("(. as $item | ({program}\n))")
}

impl Flow<'_> {
    async fn list(&self, program: &str, known: Known<'_>) -> Outcome<Val> {
        Ok(match self.evaluate(program, known).await? {
            list @ Val::Arr(_) => list,
            other => {
                if let Val::Obj(_) = other {
                    self.note(|| {
                        "It was given one object and no list, so it took that as the only item."
                            .into()
                    });
                }
                other.listed().iter().cloned().collect()
            }
        })
    }

    pub(super) async fn arrange(&self, action: &Action, known: Known<'_>) -> Outcome<Val> {
        let (input, program) = match action {
            Action::Filter(filter) => (
                self.list(&filter.from, known).await?,
                format!("map(select(any({}; .)))", of_item(&filter.keep)),
            ),
            Action::Sort(sort) => {
                // Reversed twice, so that equal items keep their order.
                let turn = if sort.descending { "reverse" } else { "." };
                (
                    self.list(&sort.from, known).await?,
                    format!("{turn} | sort_by({}) | {turn}", of_item(&sort.by)),
                )
            }
            Action::Group(group) => {
                let by = of_item(&group.by);
                (
                    self.list(&group.from, known).await?,
                    format!("group_by({by}) | map({{key: (.[0] | {by}), items: .}})"),
                )
            }
            Action::Join(join) => {
                let lists =
                    [self.list(&join.from, known).await?, self.list(&join.with, known).await?];
                // Keys are compared as text, since XML and CSV have no numbers.
                let [left, right] = [&join.on, &join.equals]
                    .map(|key| format!("({} | values | tostring)", of_item(key)));
                let (adding, taken) = if join.all { ("+=", "") } else { ("//=", "[0]") };
                let program = format!(
                    ".[2] as $__field | (reduce .[1][] as $__other ({{}}; reduce ($__other | {right}) as $__key (.; .[$__key] {adding} [$__other]))) as $__index
                     | .[0] | map(first(($__index[{left}] | values), []) as $__found | select({} or $__found != []) | .[$__field] = $__found{taken})",
                    !join.required,
                );
                (lists.into_iter().chain([data::text(join.field.trim())]).collect(), program)
            }
            _ => return Ok(Val::Null),
        };
        self.evaluate(&program, Known { input: &input, ..known }).await
    }
}
