from harnessdsl.language.formatter import format_harness
from harnessdsl.language.parser import parse
from tests.support import program

MESSY = r"""# head
harness "h" extends "p.harness"{limit calls 06 prompt+={locked rule "a\nb\nc" # next
user "{{(1+(2*3))}}\d\\n" # last
}workflow{if not answered==true{act}else{if true{submit}}
choose c(1,){submit{submit(1 if true else 2)}}}}# foot"""

CANONICAL = r'''# head
harness h extends "p.harness" {
  limit calls 6

  prompt += {
    locked rule """
      a
      b
      c
    """
    # next
    user "{{ 1 + 2 * 3 }}\d\\n"
    # last
  }

  workflow {
    if not (answered == true) {
      act
    } else if true {
      submit
    }
    choose c (1) {
      submit { submit (1 if true else 2) }
    }
  }
}
# foot
'''


def test_the_canonical_form():
    assert format_harness(parse(MESSY)) == CANONICAL
    assert parse(CANONICAL) == parse(MESSY)


def test_a_fingerprint_follows_meaning_alone():
    plain = program('prompt { rule "a" } tools { protocol json }').fingerprint
    same = (
        'harness other { tools { protocol json } # why\n prompt { locked rule "a" } context {} prompt b { rule "b" } }'
    )
    assert program(same).fingerprint == plain
    assert program('prompt { rule "b" } tools { protocol json }').fingerprint != plain
