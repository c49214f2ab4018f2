/* Cuts tokens down to `room`, which is at least 1 and less than their count. A cut moves to where a
 * character begins, so it may leave a few tokens fewer. */
#pragma once

#include "engine/text/vocab.h"

/* For a text to embed. A control token that closes it stays. */
void mr_truncate_end(const mr_vocab *vocab, mr_tokens *tokens, size_t room);

/* For a prompt, whose start instructs and whose end asks. Control tokens stay, and the longest stretches
 * between them, which are a chat's longest messages, lose their middles until all fit:
 *
 *     <|system|> aaaaaa <|user|> bbbbbbbbbbbbbbbbbbbbcccccccccccccccccccc <|assistant|>
 *     <|system|> aaaaaa <|user|> bbbbbbcccccc <|assistant|>
 *
 * False, with nothing changed, if too little would be left of them. */
bool mr_truncate_middles(const mr_vocab *vocab, mr_tokens *tokens, size_t room);
