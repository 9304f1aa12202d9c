"""English for the moves of a dialog, in no domain's words. A language model wrote it.

`(a|b|)` is a choice, and `{name}` is filled in from the corpus:

- `thing` is a domain's noun with what stands before it: "a cheap hotel".
- `phrase` is one or more of the corpus's phrases for values: "in the north", "leaving from Ely".
- `slot` and `other` are slots' nouns, `verb` is a slot's verb, and `value` and `second` are values.
"""

# ruff: noqa: E501

import random
import re

Lines = tuple[str, ...]


def _lines(text: str) -> Lines:
    return tuple(line.strip() for line in text.strip().splitlines())


def spoken(patterns: Lines, rng: random.Random, **fields: str) -> str:
    """One of `patterns`, with its choices made and its `fields` filled in."""
    text, found = rng.choice(patterns), 1
    while found:
        text, found = re.subn(r"\(([^()]*)\)", lambda each: rng.choice(each[1].split("|")), text)
    filled = re.sub(r"\{(\w+)\}", lambda each: fields[each[1]], text)
    return re.sub(r" (?=[,.?!](?: |$))", "", " ".join(filled.split()))


# The user.
GREETING = _lines("(Hi.|Hello!|Hello.|Hi there!|Good day.||||||||)")
ONWARD = _lines("""
    (Thanks.|Thank you!|Great, thanks.|Perfect.|Wonderful, thank you.|That's all on that.|)
    (Yes.|Yes, actually.|Yes, one more thing.|Yes, please.|Actually, yes.|)
    (No, that's enough about that.|Not for that, thanks.|That will do.|)
""")
SEEK = _lines("""
    (I'm|I am|We're) {also} (looking for|trying to find|in need of|interested in) {thing} {phrase}.
    (I|We) {also} (need|want|would like|need to find|need help finding) {thing} {phrase}.
    (Can|Could|Would) you {also} (find me|help me find|look for|recommend|get me) {thing} {phrase}?
    (Is there|Do you {also} have|Do you know of|Might there be) {thing} {phrase}?
    (Please {also} find me|I'd {also} like information on|I was {also} hoping for) {thing} {phrase}.
""")
SEEK_BY_NAME = _lines("""
    (I'm|I am) {also} (looking for|trying to find|interested in) (|{thing} called) {value}.
    (Can|Could) you {also} (tell me about|find|look up|give me some information on) {value}?
    I {also} (need|want|would like) (information|details|some info) (on|about) (|{thing} called|a place called) {value}.
    (What can you tell me about|Do you know anything about|Have you heard of) {value}?
    (A friend|Someone) {also} (recommended|told me about|mentioned) (|{thing} named) {value}. (Can you look it up?|Do you know it?)
""")
TELL = _lines("""
    (It should be|It needs to be|It would be|It has to be|Make it|It will be|Preferably) {phrase}.
    (I'd like|I need|I want|I'd prefer|Let's do|Please arrange) it {phrase}.
    {phrase}(, please| if possible| would be best| would be great||).
""")
TELL_OF_A_THING = _lines("""
    (I'd like|I need|I want|I'd prefer|I'm looking for|Please find) (one|something) {phrase}.
    (Do you have|Is there|Can you find|Could I get) (one|something|anything) {phrase}?
""")
TELL_DOING = _lines("""
    (I need to|I want to|I'd like to|I would prefer to|We have to|I plan to|I will) {phrase}.
""")
TELL_SLOT = _lines("""
    (The|My) {slot} (is|will be|should be) {value}.
    {value} (is the|for the|will be my) {slot}.
    (For the|As for the) {slot}, {value}(, please|).
""")
ANSWER = _lines("""
    (Well,|Oh,|Hmm,|Okay,||||) {value}(, please| would be good| works for me|, I think||).
    (Let's say|Let's go with|I'd like|Make it|I was thinking|Probably|That would be) {value}.
    How about {value}?
""")
GIVE = _lines("(It's|It is|That would be|Sure, it's|||) {value}.")
WAIVE = _lines("""
    (It|That) (doesn't|does not|doesn't really) matter(| to me| much).
    I (don't|do not|don't really) (care|mind|have a preference|have anything specific in mind).
    (No preference|I have no preference|I'm not picky|I'm flexible|I'm open to anything|I'm not fussy).
    (Anything|Any|Whatever you suggest|Whichever|Any of them) (is fine|will do|works|would be okay).
    (Surprise me|You choose|It's up to you|It makes no difference|That's not important|I'll leave that to you).
""")
NO_PREFERENCE = _lines("""
    (No|Not really|No, not particularly|Nope|No, nothing in particular|No, I don't).
""")
EITHER = _lines("(Either|Either one|Whichever) (is fine|will do|works|would be okay).")
WAIVE_SLOT = _lines("""
    (The|) {slot} (doesn't|does not|doesn't really) matter(| to me).
    (The|) {slot} is (not important|not an issue|no concern|not a problem|up to you).
    Any {slot} (is fine|will do|works for me|would be okay).
    I (don't|do not) (care about|mind about|have a preference on|have a preference for) (the|) {slot}.
    (I'm open to any|No preference on|I'm not picky about the|I don't have a particular|I'm flexible on the) {slot}.
""")
WAIVE_BOTH = _lines("""
    (No preference on|I don't care about|I'm not picky about) (the|) {slot} or {other}.
    (The|) {slot} and {other} (don't matter|do not matter|are not important).
    Any {slot} and any {other} (is fine|will do).
    (Neither matters|I have no preference on either)(| to me).
""")
ACCEPT = _lines("""
    (Yes,|Sure,|Okay,|Oh,|||) (that|that one|it) (sounds|seems|would be|will be) (good|great|fine|perfect|lovely).
    (Yes,|Sure,|Okay,|Great,||) (that works|that will do|I'll take it|let's go with that|I'll try that one).
    (Sounds good|Perfect|Yes, please|That's just what I wanted|Good idea).
""")
CHOOSE = _lines("""
    {value} (sounds good|sounds interesting|will do|would be great|is fine|it is).
    (Let's go with|I'll take|Let's try|I prefer|I like the sound of|I'll go for) {value}.
""")
CHOOSE_BY_PLACE = _lines("(Let's go with|I'll take|Let's try|I prefer) the {value} one.")
DECLINE = _lines("""
    (No,|Hmm,|Sorry,) (not that one|I don't like that one|I'd rather not). What else is there?
    (No, thanks|I'm not sure about it). (Is there|Do you have) (another|anything else|a different one)?
""")
LEAVE_IT = _lines("""
    (No, thank you|Not right now|Not at this time|No, thanks|I'll think about it|Maybe later).
""")
CHANGE = _lines("""
    (Okay,|Then|In that case,|That's too bad,|Oh well,|) (how about|what about|can you try|could we try) {value} (instead|then|)?
    (Okay,|Then|In that case,|Fine,|) (let's try|try|let's do|I'll take) {value} (instead|then|).
""")
CORRECT = _lines("""
    (Sorry,|Actually,|Wait,|No, sorry,|My mistake,) (make that|I meant|change that to|I'd rather have) {value}.
    (Sorry,|Actually,|Wait,) (I meant|make that|it should be) {value}, not {second}.
""")
SECOND_CHOICE = _lines("""
    (If not,|If not, then|Otherwise,|If that's not possible,|If there is none,|If you can't do that,) (how about|what about|could you try) {value}?
    (If not,|Otherwise,|If that's not an option,|If there aren't any,|If none is available,) {value} (is fine|would do|would work too|will be okay).
    (If not,|Otherwise,|If you have none,|If that fails,) (I'd like|I'll take|let's try|I want|maybe) {value}.
""")
TURN_DOWN = _lines("""
    (No,|Sorry,|) I (don't|do not) (want|like|care for) {value}.
    (No,|No, thanks,|Sorry,) not {value}.
""")
INSTEAD = _lines("(How about|What about|Could you try|Can we do|Do you have) {value}(| instead)?")
WHAT_IS_THERE = _lines("""
    (What is|What's) (available|there|on offer)?
    (What are|Can you tell me|Could you list|Can I have) (my|the) (options|choices)?
    What do you have(| available)?
""")
WHICH_ARE_THERE = _lines("(What|Which) {slot} (is available|do you have|can I get|is there)?")
ENQUIRE = _lines("""
    (Okay,|Thanks,|Sure,|Great,|And|||) (what is|what's|can you tell me|could I have|do you know) (the|its|their) {slot}?
    (Okay,|Thanks,|And|||) (what|which) {slot} (is it|is that|do they have)?
""")
AGREE = _lines("""
    (Yes,|Yep,|) (that's right|that's correct|all correct|exactly|go ahead|that's it).
    (Yes|Correct|Right|Yes, please).
""")
THANKS = _lines("""
    (No,|Nope,||) (that's all|that is everything|that's all I need|I'm all set|that will be all). (Thanks!|Thank you.|Thank you, goodbye.)
    (Thanks|Thank you)( for your help| very much|). (Goodbye.|Bye!|Have a nice day.)
""")
SAME = _lines("the same {slot}")
SAME_AS = _lines("the same {slot} (as the|as my) {thing}")

# The system.
ACKNOWLEDGE = _lines("""
    (Sure.|Certainly.|Okay.|Of course.|All right.|I can help with that.|No problem.|||)
""")
MANY = _lines("""
    (There are|I have|I found) {value} (options|results|that match|to choose from).
""")
ASK = _lines("""
    (What|Which) {slot} (would you like|do you prefer|did you have in mind|should it be)?
    (What is|Can you tell me|May I have) (your preferred|the) {slot}?
""")
ASK_FOR = _lines("(What is|Can you tell me|May I have|And) the {slot}?")
ASK_HOW_MANY = _lines("(How many|For how many) {slot}(| will that be| would you like)?")
ASK_WHEN = _lines("""
    (When|What time) (would you like to|do you want to|do you need to|will you) {verb}?
""")
ASK_WHETHER_WHEN = _lines("""
    (Is there a time|Do you have a particular time|Is there a certain time) you would like to {verb}?
    Do you (mind|care|have a preference for) when you {verb}?
""")
ASK_WHETHER = _lines("""
    (Do you have|Did you have|Is there) (a particular|a specific|a certain) {slot} (in mind|you prefer|)?
    (Do you have a preference|Any preference) (for|on|as to) (the|) {slot}?
    Any particular {slot}?
""")
ASK_BOTH = _lines("""
    (What|Which) {slot} and {other} (would you like|do you prefer|are you looking for)?
    (Do you have a preference for|Any preference on|Did you have in mind a particular) {slot} or {other}?
""")
ASK_EITHER = _lines("(Would you prefer|Would you like|Do you want) {value} or {second}?")
ASK_MORE = _lines("""
    (Can you tell me more|Do you have any other requirements|What else should I know|Any other details)?
    (What are the details|Can you give me some more details|What did you have in mind)?
""")
OFFER = _lines("""
    (How about|What about|Would you like|Might I suggest|Are you interested in) {value}?
    (I recommend|I suggest|I found|There is|You could try|You might like|I have|My favourite is) {value}.
    {value} (is a good choice|fits that|meets your needs|is very popular|would suit you).
""")
OFFER_TWO = _lines("""
    (I have|There are|I found|You could try) {value} and {second}. (Which do you prefer?|Does either suit you?)
    (Would you prefer|How about) {value} or {second}?
""")
DESCRIBE = _lines("(It is|That is) {thing} {phrase}.")
STATE = _lines("(It is|That is|The {slot} is) {value}.")
INVITE = _lines("(Does that sound good?|Would that work?|Would you like to know more?|||)")
FOUND = _lines("(Yes,|Sure,||) (I found|I know|I have the details for) (it|{value}).")
REFUSE = _lines("""
    (I'm sorry,|Sorry,|Unfortunately,|I'm afraid) {value} is (not available|not possible).
""")
FIND_NOTHING = _lines("""
    (I'm sorry,|Sorry,|Unfortunately,|I'm afraid) (there is|I have|I found) nothing {phrase}.
""")
ASK_TO_CHANGE = _lines("""
    (Would you like to try|Can I look for|How about) (another|a different) {slot}?
    (Shall I try|Would you like) something else?
""")
SUGGEST = _lines("(Would|Might) {value} (work|do|be okay) instead?")
READ_BACK = _lines(
    "(So that is|Just to check, that's|I have you down for) {value}(. Correct|, right)?"
)
NOTED = _lines("(Okay|All right|Very well|No problem).")
DONE = _lines("(That is all set|That's done|I have taken care of that|All done|That is arranged).")
ANYTHING_ELSE = _lines("""
    (Is there anything else|Do you need anything else|Can I help with anything else|Anything else)(| today)?
""")
