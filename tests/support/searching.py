from seqport import SearchOptions


def naive_beam_search(log_probs, start, end, beams, limit):
    """The textbook search, without a length penalty. It shares no code with the real one."""
    running, finished = [(0.0, [start])], []
    for _ in range(limit):
        longer = [
            (score + log_prob, [*ids, token])
            for score, ids in running
            for token, log_prob in enumerate(log_probs(ids))
        ]
        longer.sort(reverse=True)
        finished += [(score, ids[1:-1]) for score, ids in longer[:beams] if ids[-1] == end]
        if beams == 1 and finished:
            return finished[0]
        running = [(score, ids) for score, ids in longer if ids[-1] != end][:beams]
    return max(finished + [(score, ids[1:]) for score, ids in running])


def option_grid(rng, usual_outputs, end):
    """Random options whose bans fall on what the model would otherwise say."""
    said = [ids for ids in usual_outputs if len(ids) >= 3]
    choices = {
        "length_penalty": rng.choice([-0.5, 0.0, 0.6, 2.0]),
        "early_stopping": rng.choice([True, "never"]),
        "min_new_tokens": rng.randint(1, 9),
        "repetition_penalty": rng.choice([0.7, 1.3, 3.0]),
        "no_repeat_ngram_size": rng.randint(1, 3),
        "forced_first_id": 7,
        "forced_last_id": end,
        "suppressed_ids": tuple({rng.choice(ids) for ids in said[:2]} - {7}),
        "suppressed_first_ids": tuple({ids[0] for ids in said} - {7}),
        "renormalize": True,
        "target_prefix": tuple(rng.choices(range(10, 50), k=rng.randint(1, 3))),
        "bad_words": tuple(tuple(ids[-rng.randint(1, 3) :]) for ids in said),
    }
    chosen = {name: value for name, value in choices.items() if rng.random() < 0.4}
    return SearchOptions(
        beams=rng.choice([1, 1, 2, 4]), max_new_tokens=rng.randint(10, 22), **chosen
    )


def without_end(outputs, oracle):
    return [ids[:-1] if ids[-1] in oracle.special.end else ids for ids in outputs]
