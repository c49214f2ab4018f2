/* Cuts tokens down to `room`, which is at least 1 and less than their count. A cut moves to where a
 * character begins, so it may leave a few tokens fewer. */
#pragma once

#include "engine/text/vocab.h"

/* For a text to embed. A control token that closes it stays. */
void mr_truncate_end(const mr_vocab *vocab, mr_tokens *tokens, size_t room);

/* For a prompt, which instructs, gives a row, and then asks. Control tokens stay, and of the stretches
 * between them, which are a chat's messages, the last that is long enough loses a piece shortly before its
 * end:
 *
 *     <|system|> aaaaaaaaaaaaaaaa <|user|> bbbbbbbbbbbbxxxxxxxxxxxxcccc <|assistant|>
 *     <|system|> aaaaaaaaaaaaaaaa <|user|> bbbbbbbbbbbbcccc <|assistant|>
 *
 * If no one stretch is long enough, the longest are all cut to the same length. False, with nothing changed,
 * if too little would be left of them. */
bool mr_truncate_middles(const mr_vocab *vocab, mr_tokens *tokens, size_t room);
