import time
from concurrent.futures import ThreadPoolExecutor

from py3langid.langid import LanguageIdentifier

from seqport.text import detection


def test_threads_that_start_together_load_one_model(monkeypatch):
    loads, load = [], LanguageIdentifier.from_model_file

    def slowly(*arguments, **settings):
        loads.append(time.sleep(0.1))
        return load(*arguments, **settings)

    monkeypatch.setattr(LanguageIdentifier, "from_model_file", slowly)
    detection._identifier.cache_clear()
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(detection.likelihoods, ["Where is the railway station, please?"] * 4)
    assert ([next(iter(each)) for each in found], len(loads)) == (["en"] * 4, 1)
