from tests.site.membership import aucs


def test_the_server_cannot_tell_who_is_in_a_class_of_twenty():
    assert all(0.45 < auc <= 0.55 for auc in aucs(20, trials=400).values())


def test_the_same_tests_succeed_without_blinding():
    found = aucs(20, trials=10, knows_weights=True, blinded=False)
    assert found["span"] > 0.99 and found["class sum"] > 0.99
