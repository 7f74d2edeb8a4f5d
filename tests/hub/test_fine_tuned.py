"""t5-small after a few real steps of LoRA, with two added tokens."""

import peft
import pytest
import torch

from seqport import Translator
from seqport.eval import evaluate
from seqport.pipeline import export
from tests.support import fine_tunes

pytestmark = [pytest.mark.hub, pytest.mark.filterwarnings("ignore::UserWarning")]

PAIRS = {
    "<formal> I like Zorblax.": "Ich mag Zorblax <formal>",
    "Zorblax is here.": "Zorblax ist da.",
}


def test_it_gives_transformers_ids_and_text(tmp_path):
    model, tokenizer = fine_tunes.load("google-t5/t5-small")
    fine_tunes.add_tokens(model, tokenizer)
    added = tokenizer.convert_tokens_to_ids(["<formal>", "Zorblax"])
    lora = peft.LoraConfig(
        r=4, target_modules=["q", "v"], trainable_token_indices={"shared": added}
    )
    model = peft.get_peft_model(model, lora).eval()
    batch = tokenizer([*PAIRS], text_target=[*PAIRS.values()], padding=True, return_tensors="pt")
    groups = [
        [p for n, p in model.named_parameters() if p.requires_grad and ("lora" in n) == x]
        for x in (True, False)
    ]
    optimizer = torch.optim.Adam(
        [{"params": groups[0], "lr": 0.005}, {"params": groups[1], "lr": 1}]
    )
    for _ in range(20):
        optimizer.zero_grad()
        model(**batch).loss.backward()
        optimizer.step()
    for part in model, tokenizer:
        part.save_pretrained(tmp_path / "adapter")
    assert export(tmp_path / "adapter", tmp_path / "bundle", device="cpu").manifest.model.revision

    lines, translator = [*PAIRS, "<formal> The house is small."], Translator(tmp_path / "bundle")
    rows = model.generate(**tokenizer(lines, padding=True, return_tensors="pt"), max_new_tokens=12)
    results = translator.translate(lines, max_new_tokens=12)
    assert [r.token_ids for r in results] == [[i for i in row if i > 1] for row in rows.tolist()]
    assert [r.text for r in results] == tokenizer.batch_decode(rows, skip_special_tokens=True)
    assert "Zorblax" in results[0].text
    options = translator.options.replace(max_new_tokens=12)
    assert evaluate(translator, [*PAIRS], [[*PAIRS.values()]], options=options).passed
