/* Signing alone: nothing here opens a connection. The keys are the ones that AWS's manuals make up. */
#include <openssl/evp.h>

#include "base/alloc.h"
#include "tests/test.h"
#include "worker/aws/msk.h"
#include "worker/aws/signer.h"

enum { MAY_24_2013 = 1369353600 };

static mr_aws_credentials example(char *session_token) {
    return (mr_aws_credentials){"AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY",
                                session_token, 0};
}

static void the_signature_is_that_of_the_presigned_url_in_the_s3_manual(void **state) {
    (void)state;
    mr_aws_request request = {"examplebucket.s3.amazonaws.com",
                              "/test.txt",
                              "",
                              "us-east-1",
                              "s3",
                              "UNSIGNED-PAYLOAD",
                              MAY_24_2013,
                              86400};
    mr_aws_credentials credentials = example(NULL);
    mr_buf url = {0};
    mr_aws_presign(&request, &credentials, &url);
    assert_contains(url.data,
                    "&X-Amz-Signature=aeeed9bbccd4d02ee5c0109b86d86835f995330da4c265957d157751f604d404");
    mr_buf_free(&url);
}

static mr_buf decoded(const char *token) {
    assert_null(strpbrk(token, "+/="));
    mr_buf padded = {0}, url = {0};
    for (; *token; token++) mr_buf_add_byte(&padded, *token == '-' ? '+' : *token == '_' ? '/' : *token);
    while (padded.size % 4) mr_buf_add_byte(&padded, '=');
    assert_true(EVP_DecodeBlock((unsigned char *)mr_buf_extend(&url, padded.size / 4 * 3),
                                (unsigned char *)padded.data, (int)padded.size) > 0);
    mr_buf_free(&padded);
    return url;
}

/* These are from aws-msk-iam-sasl-signer-python 1.0.2, with its clock set to the same time. */
static void an_msk_token_has_the_signature_that_aws_own_signer_gives(void **state) {
    (void)state;
    static char *const cases[][2] = {
        {NULL, "545071c84147d82b554986d95b4f4ded9c5c6c451a67ea660f66103ae4b9f844"},
        {"a/session+token==", "c5a984f8c4db6e4c5d5cd7b4c73483bbae94c96b253ce4beb280e4b92b36b92e"},
    };
    for (size_t i = 0; i < MR_COUNT(cases); i++) {
        mr_aws_credentials credentials = example(cases[i][0]);
        char *token = mr_aws_msk_token("eu-west-1", &credentials, MAY_24_2013);
        mr_buf url = decoded(token);
        assert_contains(url.data, "https://kafka.eu-west-1.amazonaws.com/?Action=kafka-cluster%3AConnect&");
        assert_contains(url.data, cases[i][1]);
        assert_contains(url.data, "&User-Agent=millrace%2F");
        mr_buf_free(&url);
        free(token);
    }
}

static void the_region_is_read_from_the_name_of_an_msk_broker(void **state) {
    (void)state;
    assert_true(
        mr_str_is(mr_msk_region_of("b-1.demo.c2.kafka.eu-west-1.amazonaws.com:9098,b-2"), "eu-west-1"));
    assert_true(mr_str_is(mr_msk_region_of("boot-a.c1.kafka-serverless.us-gov-east-1.amazonaws.com"),
                          "us-gov-east-1"));
    assert_null(mr_msk_region_of("a.kafka.example:9098").data);
    assert_null(mr_msk_region_of("balancer.eu-west-1.elb.amazonaws.com:9098").data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_signature_is_that_of_the_presigned_url_in_the_s3_manual),
        cmocka_unit_test(an_msk_token_has_the_signature_that_aws_own_signer_gives),
        cmocka_unit_test(the_region_is_read_from_the_name_of_an_msk_broker),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
