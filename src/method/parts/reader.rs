//! The ways in which methods put a sentence to a model.

use crate::Result;
use crate::data::Mention;
use crate::encoder::{Encoder, Markers, Sequence, Template};
use crate::method::Setting;

/// Makes the sequences that a method learns from and answers for.
#[derive(Clone)]
pub struct Reader {
    template: Template,
    style: Style,
}

#[derive(Clone)]
enum Style {
    ByNames,
    ByPlaces,
    Marked(Markers),
}

impl Reader {
    /// The papers' template, which names the entities after the sentence. A long sentence loses its end.
    pub(crate) fn by_names(encoder: &Encoder, prompt_length: usize, max_tokens: usize) -> Result<Self> {
        Ok(Self { template: Template::new(encoder, prompt_length, max_tokens)?, style: Style::ByNames })
    }

    /// The same template, which also knows where the entities stand. A long sentence is cut around them.
    pub(crate) fn by_places(encoder: &Encoder, prompt_length: usize, max_tokens: usize) -> Result<Self> {
        Ok(Self { style: Style::ByPlaces, ..Self::by_names(encoder, prompt_length, max_tokens)? })
    }

    /// Markers around the entities, and no template.
    pub(crate) fn marked(encoder: &Encoder, max_tokens: usize) -> Result<Self> {
        Ok(Self {
            style: Style::Marked(Markers::new(encoder, max_tokens)?),
            ..Self::by_names(encoder, 0, max_tokens)?
        })
    }

    /// A mention's sequence.
    pub fn mention(&self, mention: &Mention) -> Result<Sequence> {
        let by_names =
            || self.template.mention(&Mention::new(mention.text(), mention.head(), mention.tail()));
        match &self.style {
            Style::ByNames => by_names(),
            // The entities may leave no room to cut around.
            Style::ByPlaces => self.template.mention(mention).or_else(|_| by_names()),
            Style::Marked(markers) => Ok(markers.mention(mention)?.into_sequence()),
        }
    }

    /// A description's.
    pub fn description(&self, description: &str) -> Result<Sequence> {
        self.template.description(description)
    }

    pub(crate) fn template(&self) -> &Template {
        &self.template
    }
}

/// The papers' soft prompts in each gap of the template. A decoder's template has no gaps, and a store's few examples
/// could not train away the noise that soft prompts start as.
pub fn default_prompt_length(setting: &Setting) -> usize {
    if setting.is_decoder || setting.is_store { 0 } else { 3 }
}
