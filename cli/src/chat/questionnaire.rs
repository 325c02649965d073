//! A form, one question at a time.

use console::style;
use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::editor::LineEditor;
use super::menu::window;
use super::screen::LiveRows;
use crate::form::{Answer, Field, Kind};
use crate::text::{one_line, summary_line};
use crate::view::question::{choice_cells, field_lines};
use crate::view::wrap::{columns, wrap};

const MAX_TYPED_ROWS: usize = 6;

pub struct Questionnaire {
    /// There is at least one.
    steps: Vec<Step>,
    /// To the steps before the present one.
    answers: Vec<Answer>,
    objection: Option<String>,
}

pub enum Outcome {
    Answered(Vec<Answer>),
    Dismissed,
}

struct Step {
    field: Field,
    /// A choice, or below them the typed answer.
    row: usize,
    ticked: Vec<usize>,
    typed: LineEditor,
}

impl Questionnaire {
    pub fn new(fields: Vec<Field>) -> Option<Self> {
        let steps: Vec<_> = fields.into_iter().map(Step::new).collect();
        (!steps.is_empty()).then_some(Self { steps, answers: Vec::new(), objection: None })
    }

    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        self.steps.iter().map(|step| &step.field)
    }

    pub fn paste(&mut self, text: &str) {
        self.steps[self.answers.len()].type_in(text);
    }

    pub fn press(&mut self, key: KeyEvent) -> Option<Outcome> {
        let step = &mut self.steps[self.answers.len()];
        self.objection = None;
        let answer = match (key.code, key.modifiers) {
            (KeyCode::Esc, _) | (KeyCode::Char('c'), KeyModifiers::CONTROL) => {
                return Some(Outcome::Dismissed);
            }
            (KeyCode::BackTab, _) => return self.answers.pop().and(None),
            (KeyCode::Tab, _) if !step.field.is_required => step.field.answer(&[], ""),
            _ => step.press(key).then(|| step.answer())?,
        };
        match answer {
            Ok(answer) => self.answers.push(answer),
            Err(objection) => self.objection = Some(objection),
        }
        let is_complete = self.answers.len() == self.steps.len();
        is_complete.then(|| Outcome::Answered(std::mem::take(&mut self.answers)))
    }

    pub fn draw(&self, escape_does: &str, width: usize, frame: &mut LiveRows) {
        let (index, count) = (self.answers.len(), self.steps.len());
        let step = &self.steps[index];
        frame.below.extend(field_lines(&step.field, index, count, width));
        step.draw(width, frame);
        let objection = self.objection.iter().map(|text| style(format!("  {text}")).red());
        frame.below.extend(objection.map(|text| text.to_string()));
        let keys = [
            Some(match step.field.kind {
                _ if step.is_typing() => "Enter answers",
                Kind::Several(_) => "Space or a number ticks · Enter answers",
                _ => "Enter or a number chooses",
            }),
            (!step.field.is_required).then_some("Tab skips"),
            (index > 0).then_some("Shift-Tab goes back"),
        ];
        let keys = keys.into_iter().flatten().collect::<Vec<_>>().join(" · ");
        let keys = wrap(&format!("{keys} · Esc {escape_does}"), width, "  ", "  ");
        frame.below.extend(keys.into_iter().map(|row| style(row).dim().to_string()));
    }
}

impl Step {
    fn new(field: Field) -> Self {
        let (ticked, mut typed) = (field.default_choices(), LineEditor::default());
        typed.insert(&field.default);
        Self { row: ticked.first().copied().unwrap_or(0), ticked, typed, field }
    }

    fn rows(&self) -> usize {
        (self.field.choices.len() + usize::from(self.field.takes_own_answer)).max(1)
    }

    fn is_typing(&self) -> bool {
        self.row == self.field.choices.len()
    }

    fn type_in(&mut self, text: &str) {
        if self.rows() > self.field.choices.len() {
            self.row = self.field.choices.len();
            self.typed.insert(text);
        }
    }

    /// Says whether the key gives the answer.
    fn press(&mut self, key: KeyEvent) -> bool {
        let (rows, is_several) = (self.rows(), matches!(self.field.kind, Kind::Several(_)));
        match key.code {
            _ if self.is_typing() && self.typed.press(key) => {}
            KeyCode::Enter => return true,
            KeyCode::Up => self.row = (self.row + rows - 1) % rows,
            KeyCode::Down => self.row = (self.row + 1) % rows,
            KeyCode::Char(' ') if is_several => self.tick(),
            KeyCode::Char(digit @ '1'..='9') if digit as usize - ('1' as usize) < rows => {
                self.row = digit as usize - '1' as usize;
                if !self.is_typing() {
                    self.tick();
                    return !is_several;
                }
            }
            KeyCode::Char(letter) if key.modifiers.difference(KeyModifiers::SHIFT).is_empty() => {
                self.type_in(&letter.to_string())
            }
            _ => {}
        }
        false
    }

    fn tick(&mut self) {
        match self.ticked.binary_search(&self.row) {
            Ok(at) => drop(self.ticked.remove(at)),
            Err(at) => self.ticked.insert(at, self.row),
        }
    }

    fn answer(&self) -> Result<Answer, String> {
        let typed = self.typed.text();
        match self.field.kind {
            Kind::Several(_) if !self.ticked.is_empty() || !typed.is_empty() => {
                self.field.answer(&self.ticked, typed)
            }
            _ if self.is_typing() => self.field.answer(&[], typed),
            _ => self.field.answer(&[self.row], ""),
        }
    }

    fn draw(&self, width: usize, frame: &mut LiveRows) {
        let tick = |is_ticked| match self.field.kind {
            Kind::Several(_) if is_ticked => "[x] ",
            Kind::Several(_) => "[ ] ",
            _ => "",
        };
        let choices = self.field.choices.iter().enumerate();
        let mut rows: Vec<_> = choices
            .map(|(index, choice)| choice_cells(choice, index, tick(self.ticked.contains(&index))))
            .collect();
        if self.field.takes_own_answer {
            let own = one_line(&summary_line(self.typed.text())).into_owned();
            let label = format!("{}. {}Other", rows.len() + 1, tick(!own.is_empty()));
            rows.push(vec![label, if self.is_typing() { String::new() } else { own }]);
        }
        let rows = columns(&rows);
        frame.below.extend(window(&rows, self.row));
        if self.is_typing() {
            self.typed.draw("Type your answer", width, MAX_TYPED_ROWS, frame);
        } else if console::measure_text_width(&rows[self.row]) + 2 > width {
            let choice = &self.field.choices[self.row];
            let whole = summary_line(choice.description.as_ref().unwrap_or(&choice.title));
            frame.below.extend(wrap(&one_line(&whole), width, "  ", "  "));
        }
    }
}
